"""quack.*: QuACK's RMSNorm, LayerNorm and softmax, which are written in CuTe DSL."""

from __future__ import annotations

from typing import Any

import cutlass
import quack
import torch
from quack.rmsnorm import layernorm_bwd, layernorm_fwd
from torch import Tensor

from .._target import target
from . import ALL_DTYPES, gpu_architecture

_SHARED: dict[str, Any] = {
    "dtypes": ALL_DTYPES,
    "devices": "gpu",
    "promises": ["repeatable"],
    "versions": {"quack": quack.__version__, "cutlass": cutlass.__version__},
}
# It rejects pointers and strides that are not aligned to its vectors.
_TAKES = ["zero_size", "inference"]
# The backward pass keeps two stages of two FP32 rows in shared memory, or 16 bytes for each column.
# A row is spread over a cluster of blocks from Hopper on.
_ARCH = gpu_architecture()
_WIDEST = 8192 if _ARCH == 80 else 4096 if _ARCH < 90 else 32768


@target(
    "rms_norm",
    name="quack.rms_norm",
    takes=[*_TAKES, "mixed_dtypes"],
    sizes={"width": {"max": _WIDEST}},
    **_SHARED,
)
def rms_norm(
    x: Tensor,
    eps: float,
    weight_offset: float,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
) -> Tensor:
    return quack.rmsnorm(x, weight, bias, residual, eps=eps, weight_offset=weight_offset)


class _LayerNorm(torch.autograd.Function):
    """The library has both passes, and leaves it to its caller to join them."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None, eps: float) -> Tensor:
        out, rstd, mean = layernorm_fwd(x, weight, bias, eps, return_rstd=True, return_mean=True)
        context.save_for_backward(x, weight, rstd, mean)
        context.has_bias = bias is not None
        return out

    @staticmethod
    def backward(context: Any, grad_out: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, rstd, mean = context.saved_tensors
        return *layernorm_bwd(x, weight, grad_out, rstd, mean, context.has_bias), None


@target(
    "layer_norm",
    name="quack.layer_norm",
    takes=[*_TAKES, "mixed_dtypes"],
    sizes={"width": {"max": _WIDEST}},
    **_SHARED,
)
def layer_norm(x: Tensor, weight: Tensor, eps: float, bias: Tensor | None = None) -> Tensor:
    # It takes its parameters in FP32 only.
    return _LayerNorm.apply(x, weight.float(), None if bias is None else bias.float(), eps)


@target(
    "softmax",
    name="quack.softmax",
    takes=_TAKES,
    # It asserts that a row is a whole number of 16-byte vectors.
    sizes={"width": {"max": 2 * _WIDEST, "multiple_of": 8}},
    conventions={"empty_row": "undefined"},
    **_SHARED,
)
def softmax(x: Tensor) -> Tensor:
    return quack.softmax(x)
