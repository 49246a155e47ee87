"""RMSNorm, with Gemma's weight and a fused add, and LayerNorm.

Recent versions have each in CuTe DSL, their default, and in CUDA C++, which `*.cuda` selects.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any
from unittest import mock

import torch
from flashinfer import norm
from torch import Tensor

from ..._errors import Refusal
from ..._target import target
from .. import HALF_DTYPES, absent
from . import shared

# What FLASHINFER_USE_CUDA_NORM sets when the library is imported.
_SWITCH = "_USE_CUDA_NORM"
# CuTe DSL compiles for each width. These have each length of vector, and one warp or several.
_CUTE_WIDTHS = [1, 6, 100, 128, 1001, 4096]
_CUTE_REFUSALS = ["Misaligned Tensor data", r"Invalid \S+strides"]


def _copy(tensor: Tensor) -> Tensor:
    """With the same strides and alignment, for a kernel that works in place."""
    if 0 in tensor.stride():
        return tensor.contiguous().clone()
    start = tensor.storage_offset()
    last = start + sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride()))
    return tensor.new_empty(last + 1).as_strided(tensor.shape, tensor.stride(), start).copy_(tensor)


def rms_norm(
    x: Tensor,
    weight: Tensor,
    eps: float,
    weight_offset: float,
    per_head: bool,
    residual: Tensor | None = None,
) -> Tensor:
    if weight_offset not in (0, 1):
        raise Refusal("the weight's offset is 0, or Gemma's 1")
    if residual is not None:
        x, residual = _copy(x), _copy(residual)
        fused = norm.gemma_fused_add_rmsnorm if weight_offset else norm.fused_add_rmsnorm
        fused(x, residual, weight, eps)
        return x
    if weight_offset:
        return norm.gemma_rmsnorm(x, weight, eps)
    if not per_head:
        return norm.rmsnorm(x, weight, eps)
    # [tokens, heads, width] has a kernel of its own.
    heads = next(count for count in (4, 3, 2, 1) if len(x) % count == 0)
    return norm.rmsnorm(x.unflatten(0, (-1, heads)), weight, eps).flatten(0, 1)


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    return norm.layernorm(x, weight.to(torch.float32), bias.to(torch.float32), eps)


def _declare(function: Callable[..., Tensor], op: Any, **declaration: Any) -> None:
    @wraps(function)
    def in_cuda(*args: Any) -> Tensor:
        with mock.patch.object(norm, _SWITCH, True):
            return function(*args)

    declaration.update(shared.LIBRARY)
    name = f"flashinfer.{op}"
    if getattr(norm, _SWITCH, True):
        target(op, name=name, **declaration)(function)
        absent[f"{name}.cuda"] = f"{name} already runs this FlashInfer's CUDA kernels"
        return
    sizes = {"width": _CUTE_WIDTHS}
    target(op, name=name, sizes=sizes, refuses=_CUTE_REFUSALS, **declaration)(function)
    target(op, name=f"{name}.cuda", **declaration)(in_cuda)


_declare(
    rms_norm,
    "rms_norm",
    dtypes=HALF_DTYPES,
    takes=["strides", "offsets"],
    options={"per_head": [False, True]},
)
if hasattr(norm, "layernorm"):
    _declare(layer_norm, "layer_norm", dtypes="bf16", takes=["strides", "offsets", "mixed_dtypes"])
else:
    absent["flashinfer.layer_norm"] = "this FlashInfer has no layernorm"
