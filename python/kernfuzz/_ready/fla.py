"""flash-linear-attention's Triton kernels for gated RMSNorm and LayerNorm."""

from __future__ import annotations

from importlib.metadata import version
from typing import Any

from fla.modules.norm import fused_norm_gate, layernorm_gated
from torch import Tensor

from .._target import target
from . import ALL_DTYPES

_SHARED: dict[str, Any] = {
    "dtypes": ALL_DTYPES,
    "devices": ["gpu", "emulated"],
    "takes": ["strides", "inner_strides", "offsets", "mixed_dtypes", "inference"],
    "sizes": {"width": {"max": 16384}},  # a row must fit 64 KB
    "promises": ["repeatable"],
    "versions": {"fla-core": version("fla-core")},
}


def _declare_gated(op: str, kernel: Any) -> None:
    @target(op, name=f"fla.{op}_gated", outputs=["residual_out"], **_SHARED)
    def gated(
        x: Tensor,
        gate: Tensor,
        gate_activation: str,
        eps: float,
        weight: Tensor | None = None,
        bias: Tensor | None = None,
        residual: Tensor | None = None,
    ) -> Any:
        prenorm = residual is not None
        return kernel(x, gate, weight, bias, gate_activation, residual, prenorm, eps=eps)


_declare_gated("rms_norm", fused_norm_gate.rms_norm_gated)
_declare_gated("layer_norm", fused_norm_gate.layer_norm_gated)


@target("rms_norm", name="fla.rmsnorm_fn", **_SHARED)
def rmsnorm_fn(
    x: Tensor,
    gate: Tensor,
    weight: Tensor,
    gate_first: bool,
    eps: float,
    bias: Tensor | None = None,
) -> Tensor:
    """Mamba-2's kernel, which can apply the gate first."""
    return layernorm_gated.rmsnorm_fn(x, weight, bias, gate, eps, norm_before_gate=not gate_first)
