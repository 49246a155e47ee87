"""What `kernfuzz.capture` adds to a training step of a small transformer, on one CPU thread.

Steps with and without a capture take turns, and each is timed by the process's CPU clock. The
result is the median of the rounds' ratios. It exits with 1 if that is over the limit.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import itertools
import sys
import tempfile
import time
from collections.abc import Callable
from statistics import median

import torch
from torch.utils.checkpoint import checkpoint

import kernfuzz

LIMIT = 0.10
WIDTHS = (128, 256)
LAYERS, HEADS, BATCH, TOKENS, VOCABULARY = 4, 4, 4, 128, 512


class Block(torch.nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = torch.nn.LayerNorm(width)
        self.qkv = torch.nn.Linear(width, 3 * width)
        self.project = torch.nn.Linear(width, width)
        self.mlp = torch.nn.Sequential(
            torch.nn.LayerNorm(width),
            torch.nn.Linear(width, 4 * width),
            torch.nn.GELU(),
            torch.nn.Linear(4 * width, width),
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        heads = self.qkv(self.norm(x)).view(BATCH, TOKENS, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        out = torch.nn.functional.scaled_dot_product_attention(*heads.unbind(), is_causal=True)
        x = x + self.project(out.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


def training_step(width: int, checkpointed: bool) -> Callable[[], None]:
    embed, head = torch.nn.Embedding(VOCABULARY, width), torch.nn.Linear(width, VOCABULARY)
    blocks = [Block(width) for _ in range(LAYERS)]
    optimizer = torch.optim.AdamW(torch.nn.ModuleList([embed, *blocks, head]).parameters())
    tokens = torch.randint(VOCABULARY, (BATCH, TOKENS))

    def step() -> None:
        x = embed(tokens)
        for block in blocks:
            x = checkpoint(block, x, use_reentrant=False) if checkpointed else block(x)
        torch.nn.functional.cross_entropy(head(x).flatten(0, 1), tokens.flatten()).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def seconds_of(step: Callable[[], None]) -> float:
    """Of a second step, since the first after a capture has begun also records the shapes."""
    step()
    start = time.process_time()
    step()
    return time.process_time() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=40)
    rounds = parser.parse_args().rounds
    torch.set_num_threads(1)
    torch.manual_seed(0)
    print("| Width | Step | Plain | Added | For each watched call |\n|---|---|---|---|---|")
    worst = 0.0
    ways = [
        ("As it is", False, False),
        ("Recording shapes", False, True),
        ("With checkpointing", True, False),
    ]
    for width, (name, checkpointed, shapes) in itertools.product(WIDTHS, ways):
        step, plain, ratios = training_step(width, checkpointed), [], []
        for _ in range(rounds):
            plain.append(seconds_of(step))
            with contextlib.ExitStack() as stack:
                stack.enter_context(contextlib.redirect_stderr(io.StringIO()))
                folder = stack.enter_context(tempfile.TemporaryDirectory())
                seen = stack.enter_context(kernfuzz.capture(folder, shapes=shapes))
                ratios.append(seconds_of(step) / plain[-1])
            if seen.saved or seen.notes or not seen.watched:
                sys.exit(f"the capture did not watch a healthy step: {seen}")
        added = median(ratios) - 1
        worst = max(worst, added)
        milliseconds, calls = 1000 * median(plain), seen.watched / 2
        each = added * milliseconds / calls
        print(f"| {width} | {name} | {milliseconds:.0f} ms | {added:.1%} | {each:.2f} ms |")
    return 1 if worst > LIMIT else 0


if __name__ == "__main__":
    sys.exit(main())
