# A target to start from. Put your kernel in place of this one, and run: kernfuzz fuzz THIS_FILE
# It runs on a GPU if there is one, and on the emulated device if not. See docs/cuda.md.
import torch
import triton
import triton.language as tl

import kernfuzz


# One program for each token and head.
@triton.jit
def forward(
    parts: tl.tensor,
    part_lse: tl.tensor,
    out: tl.tensor,
    lse: tl.tensor,
    splits: tl.tensor,
    WIDTH: tl.constexpr,
    SPLITS: tl.constexpr,
) -> None:
    row, columns = tl.program_id(0).to(tl.int64), tl.arange(0, WIDTH)
    part = tl.arange(0, SPLITS) * tl.num_programs(0) + row
    logits = tl.load(part_lse + part, tl.arange(0, SPLITS) < splits, other=-float("inf"))
    top = tl.max(logits)
    top = tl.where(top == -float("inf"), 0.0, top)
    weights = tl.exp(logits - top)
    total = tl.sum(weights)
    live = logits[:, None] != -float("inf")  # an empty part may hold anything
    values = tl.load(parts + part[:, None] * WIDTH + columns, live, other=0.0).to(tl.float32)
    merged = tl.sum(weights[:, None] * values, 0) / tl.where(total == 0, 1.0, total)
    tl.store(out + row * WIDTH + columns, merged)
    tl.store(lse + row, top + tl.log(total))


# For a backward pass, call a torch.autograd.Function and take out backward=False.
@kernfuzz.target(
    "merge_states",
    dtypes=["fp32", "bf16", "fp16"],
    sizes={"head_dim": [64, 128], "splits": {"max": 32}},
    backward=False,
)
def my_merge_states(parts: torch.Tensor, part_lse: torch.Tensor) -> dict[str, torch.Tensor]:
    out, lse = torch.empty_like(parts[0]), torch.empty_like(part_lse[0])
    forward[(lse.numel(),)](parts, part_lse, out, lse, len(parts), parts.shape[-1], 32)
    return {"out": out, "lse": lse}
