# A target to start from. Put your kernel in place of this one, and run: kernfuzz fuzz THIS_FILE
# It runs on a GPU if there is one, and on the emulated device if not. See docs/cuda.md.
import torch
import triton
import triton.language as tl

import kernfuzz


# Every configuration is tried, and a finding records its own.
@triton.autotune(
    [triton.Config({"BLOCK": 256}, num_warps=2), triton.Config({"BLOCK": 1024})], key=["width"]
)
@triton.jit
def forward(
    x: tl.tensor,
    weight: tl.tensor,
    out: tl.tensor,
    stride: tl.tensor,
    width: tl.tensor,
    eps: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    x += tl.program_id(0).to(tl.int64) * stride
    out += tl.program_id(0).to(tl.int64) * width
    squares = tl.zeros([BLOCK], tl.float32)
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        values = tl.load(x + columns, columns < width, other=0).to(tl.float32)
        squares += values * values
    rstd = tl.rsqrt(tl.sum(squares) / width + eps)
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        values = tl.load(x + columns, columns < width).to(tl.float32)
        gain = tl.load(weight + columns, columns < width).to(tl.float32)
        tl.store(out + columns, values * rstd * gain, columns < width)


# For a backward pass, call a torch.autograd.Function and take out backward=False.
@kernfuzz.target("rms_norm", dtypes=["fp32", "bf16", "fp16"], takes=["strides"], backward=False)
def my_rms_norm(x: torch.Tensor, weight: torch.Tensor, eps: float) -> torch.Tensor:
    out = torch.empty(x.shape, dtype=x.dtype, device=x.device)
    forward[(len(x),)](x, weight.contiguous(), out, x.stride(0), x.shape[1], eps)
    return out
