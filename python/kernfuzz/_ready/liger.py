"""Liger's Triton kernels for RMSNorm, with and without a fused add, and for LayerNorm."""

from __future__ import annotations

from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

from liger_kernel.ops.layer_norm import LigerLayerNormFunction
from liger_kernel.ops.rms_norm import LigerRMSNormFunction
from torch import Tensor

from .._target import target
from . import ALL_DTYPES, absent

_TAKES = ["strides", "inner_strides", "offsets", "mixed_dtypes", "zero_size", "inference"]
_SHARED: dict[str, Any] = {
    "dtypes": ALL_DTYPES,
    "devices": ["gpu", "emulated"],
    "sizes": {"width": {"max": 65536}},
    "promises": ["repeatable"],
    "versions": {"liger_kernel": version("liger_kernel")},
}
_RMS_NORM: dict[str, Any] = {
    **_SHARED,
    "takes": _TAKES,
    # Its third casting mode, "none", adds in 16 bits by design, which no bound here allows for.
    "options": {"casting_mode": ["llama", "gemma"], "in_place": [True, False]},
    "precision": {"products": "input"},
}


def _sparing_its_gradient(out: Tensor, in_place: bool) -> Tensor:
    """With that option, Liger overwrites the upstream gradient, but only one that is contiguous."""
    if in_place and out.requires_grad:
        out.register_hook(Tensor.clone)
    return out


@target("rms_norm", name="liger.rms_norm", **_RMS_NORM)
def rms_norm(
    x: Tensor,
    eps: float,
    weight_offset: float,
    casting_mode: str,
    in_place: bool,
    weight: Tensor | None = None,
) -> Tensor:
    out = LigerRMSNormFunction.apply(x, weight, eps, weight_offset, casting_mode, in_place)
    return _sparing_its_gradient(out, in_place)


if find_spec("liger_kernel.ops.fused_add_rms_norm"):
    from liger_kernel.ops.fused_add_rms_norm import LigerFusedAddRMSNormFunction

    @target("rms_norm", name="liger.fused_add_rms_norm", outputs=["residual_out"], **_RMS_NORM)
    def fused_add_rms_norm(
        x: Tensor,
        residual: Tensor,
        weight: Tensor,
        eps: float,
        weight_offset: float,
        casting_mode: str,
        in_place: bool,
    ) -> tuple[Tensor, Tensor]:
        out, residual_out = LigerFusedAddRMSNormFunction.apply(
            x, residual, weight, eps, weight_offset, casting_mode, in_place
        )
        return _sparing_its_gradient(out, in_place), residual_out

else:
    absent["liger.fused_add_rms_norm"] = "this Liger has no fused_add_rms_norm"


@target("layer_norm", name="liger.layer_norm", takes=_TAKES, **_SHARED)
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    return LigerLayerNormFunction.apply(x, weight, bias, eps)
