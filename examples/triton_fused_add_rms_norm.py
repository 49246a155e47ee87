# A target to start from. Put your kernel in place of this one, and run: kernfuzz fuzz THIS_FILE
# It runs on a GPU if there is one, and on the emulated device if not. See docs/cuda.md.
import torch
import triton
import triton.language as tl

import kernfuzz


@triton.jit
def forward(
    x: tl.tensor,
    residual: tl.tensor,
    weight: tl.tensor,
    x_stride: tl.tensor,
    residual_stride: tl.tensor,
    width: tl.tensor,
    eps: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    columns = tl.arange(0, BLOCK)
    inside = columns < width
    x += tl.program_id(0).to(tl.int64) * x_stride + columns
    residual += tl.program_id(0).to(tl.int64) * residual_stride + columns
    row = tl.load(x, inside, other=0).to(tl.float32)
    row += tl.load(residual, inside, other=0).to(tl.float32)
    rstd = tl.rsqrt(tl.sum(row * row) / width + eps)
    # Several threads may load one element, so none may overwrite it until all have.
    tl.debug_barrier()
    tl.store(residual, row, inside)
    tl.store(x, row * rstd * tl.load(weight + columns, inside).to(tl.float32), inside)


# As in vLLM and FlashInfer, both results overwrite their inputs, and nothing is returned.
@kernfuzz.target(
    "rms_norm",
    dtypes=["fp32", "bf16", "fp16"],
    takes=["strides"],
    sizes={"width": {"max": 8192}},
    outputs=["residual_out"],
    in_place={"out": "x", "residual_out": "residual"},
    backward=False,
)
def my_fused_add_rms_norm(
    x: torch.Tensor, residual: torch.Tensor, weight: torch.Tensor, eps: float
) -> None:
    rows, width = x.shape
    strides = x.stride(0), residual.stride(0)
    block = triton.next_power_of_2(width)
    forward[(rows,)](x, residual, weight.contiguous(), *strides, width, eps, BLOCK=block)
