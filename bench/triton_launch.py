"""Prints the CPU milliseconds of a launch of examples/triton_attention.py, in one of three runners.

`ci/bench emulator` starts it, with TRITON_INTERPRET=1 for the interpreter.
"""

from __future__ import annotations

import sys
import time
from contextlib import nullcontext
from statistics import median

import torch

import kernfuzz
from examples.triton_attention import forward

HEADS, TOKENS, DIM, TILE = 2, 512, 64, 64
LAUNCHES = 8  # The first compiles, and does not count.
seconds: list[float] = []


@kernfuzz.target("attention", dtypes=["fp16"], backward=False)
def attend(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(q)
    launch = forward.fn[HEADS, TOKENS // TILE]  # under the autotuner, with its larger tiles
    began = time.process_time()
    launch(
        q,
        k,
        v,
        out,
        TOKENS,
        TOKENS,
        1,
        DIM**-0.5,
        False,
        DIM,
        TILE,
        TILE,
        num_warps=4,
        num_stages=2,
    )
    seconds.append(time.process_time() - began)
    return out


def emulated(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    tensors = {n: {"shape": list(t.shape), "values": t.numpy()} for n, t in zip("qkv", (q, k, v))}
    case = {"op": "attention", "dtype": "fp16", "tensors": tensors}
    return torch.from_numpy(kernfuzz.call(attend, case, "emulated")["out"])


def main(runner: str) -> None:
    torch.manual_seed(0)
    inputs = [torch.randn(1, HEADS, TOKENS, DIM).half() for _ in "qkv"]
    wanted = torch.nn.functional.scaled_dot_product_attention(*(t.float() for t in inputs))
    session = nullcontext()
    if runner == "ttsem":
        from ttsem import sanitize

        session = sanitize.session(cc=80)
    with session:
        for _ in range(LAUNCHES):
            out = (emulated if runner == "emulator" else attend)(*inputs)
            torch.testing.assert_close(out.float(), wanted, atol=2e-3, rtol=0)
    print(1000 * median(seconds[1:]))


if __name__ == "__main__":
    main(sys.argv[1])
