# A target to start from. Put your kernel in place of this one, and run: kernfuzz fuzz THIS_FILE
# It runs on a GPU if there is one, and on the emulated device if not. See docs/cuda.md.
import torch
import triton
import triton.language as tl

import kernfuzz


@triton.jit(do_not_specialize=["groups", "channels"])
def forward(
    x: tl.tensor,
    weight: tl.tensor,
    out: tl.tensor,
    groups: tl.tensor,
    channels: tl.tensor,
    positions: tl.tensor,
    eps: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """One program takes one group of one sample. `channels` is those of a group."""
    size = channels * positions
    x += tl.program_id(0).to(tl.int64) * size
    out += tl.program_id(0).to(tl.int64) * size
    weight += tl.program_id(0) % groups * channels
    sums, squares = tl.zeros([BLOCK], tl.float32), tl.zeros([BLOCK], tl.float32)
    for start in range(0, size, BLOCK):
        index = start + tl.arange(0, BLOCK)
        sums += tl.load(x + index, index < size, other=0).to(tl.float32)
    mean = tl.sum(sums) / size
    for start in range(0, size, BLOCK):
        index = start + tl.arange(0, BLOCK)
        centred = tl.where(index < size, tl.load(x + index, index < size).to(tl.float32) - mean, 0)
        squares += centred * centred
    rstd = tl.rsqrt(tl.sum(squares) / size + eps)
    for start in range(0, size, BLOCK):
        index = start + tl.arange(0, BLOCK)
        unit = (tl.load(x + index, index < size).to(tl.float32) - mean) * rstd
        gain = tl.load(weight + index // positions, index < size).to(tl.float32)
        tl.store(out + index, unit * gain, index < size)


# For a backward pass, call a torch.autograd.Function and take out backward=False.
@kernfuzz.target("group_norm", dtypes=["fp32", "bf16", "fp16"], backward=False)
def my_group_norm(x: torch.Tensor, weight: torch.Tensor, groups: int, eps: float) -> torch.Tensor:
    out, channels, positions = torch.empty_like(x), x.shape[1] // groups, x[0, 0].numel()
    forward[(len(x) * groups,)](x, weight, out, groups, channels, positions, eps, BLOCK=256)
    return out
