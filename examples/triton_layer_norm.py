# A target to start from. Put your kernel in place of this one, and run: kernfuzz fuzz THIS_FILE
# It runs on a GPU if there is one, and on the emulated device if not. See docs/cuda.md.
from typing import Any

import torch
import triton
import triton.language as tl

import kernfuzz


@triton.jit
def normalised(x: tl.tensor, inside: tl.tensor, width: tl.tensor, eps: tl.tensor) -> Any:
    row = tl.load(x, inside, other=0).to(tl.float32)
    centred = tl.where(inside, row - tl.sum(row) / width, 0)
    rstd = tl.rsqrt(tl.sum(centred * centred) / width + eps)
    return centred * rstd, rstd


@triton.jit
def forward(
    x: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    out: tl.tensor,
    width: tl.tensor,
    eps: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    columns = tl.arange(0, BLOCK)
    inside = columns < width
    row = tl.program_id(0).to(tl.int64) * width + columns
    unit, _ = normalised(x + row, inside, width, eps)
    gain = tl.load(weight + columns, inside).to(tl.float32)
    tl.store(out + row, unit * gain + tl.load(bias + columns, inside).to(tl.float32), inside)


@triton.jit
def backward(
    x: tl.tensor,
    weight: tl.tensor,
    grad_out: tl.tensor,
    grad_x: tl.tensor,
    weight_terms: tl.tensor,
    width: tl.tensor,
    eps: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    columns = tl.arange(0, BLOCK)
    inside = columns < width
    row = tl.program_id(0).to(tl.int64) * width + columns
    unit, rstd = normalised(x + row, inside, width, eps)
    incoming = tl.load(grad_out + row, inside, other=0).to(tl.float32)
    grad = incoming * tl.load(weight + columns, inside, other=0).to(tl.float32)
    along = tl.sum(grad) / width + unit * (tl.sum(grad * unit) / width)
    tl.store(grad_x + row, (grad - along) * rstd, inside)
    tl.store(weight_terms + row, incoming * unit, inside)


class LayerNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Any, weight: Any, bias: Any, eps: float) -> Any:
        assert x.is_cuda
        rows, width = x.shape
        ctx.save_for_backward(x, weight)
        block = triton.next_power_of_2(width)
        ctx.settings = {"eps": eps, "BLOCK": block, "num_warps": min(max(block // 256, 1), 8)}
        out = torch.empty_like(x)
        forward[(rows,)](x, weight, bias, out, width, **ctx.settings)
        return out

    @staticmethod
    def backward(ctx: Any, grad_out: Any) -> Any:
        x, weight = ctx.saved_tensors
        grad_x, terms = torch.empty_like(x), torch.empty(x.shape, device=x.device)
        rows, width = x.shape
        backward[(rows,)](x, weight, grad_out.contiguous(), grad_x, terms, width, **ctx.settings)
        return grad_x, terms.sum(0), grad_out.float().sum(0), None


@kernfuzz.target("layer_norm", dtypes=["fp32", "bf16", "fp16"], sizes={"width": {"max": 8192}})
def my_layer_norm(
    x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, eps: float
) -> torch.Tensor:
    return LayerNorm.apply(x, weight, bias, eps)
