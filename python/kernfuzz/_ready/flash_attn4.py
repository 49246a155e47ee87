"""flash_attn4.*: FlashAttention-4, which is written in CuTe DSL."""

from __future__ import annotations

from importlib.metadata import version
from typing import Any

import cutlass
from flash_attn.cute import flash_attn_func, flash_attn_varlen_func
from torch import Tensor

from .._target import target
from . import HALF_DTYPES, gpu_architecture

_GENERATION = gpu_architecture() // 10
# Blackwell's data-centre GPUs take larger heads only in a few pairs of sizes.
_HEAD_SIZES = {"max": 128 if _GENERATION in (10, 11) else 256, "multiple_of": 8}

_DECLARATION: dict[str, Any] = {
    "dtypes": HALF_DTYPES,
    "devices": "gpu",
    "layout": "BLHD",
    "causal": "bottom_right",
    "lse": True,
    "backward": _GENERATION >= 9,
    # It copies an input whose layout its kernels do not take.
    "takes": [
        *("gqa", "unequal_lengths", "unequal_dims", "zero_size"),
        *("strides", "inner_strides", "offsets", "inference"),
    ],
    # The backward pass of sm_120 asserts that it has neither.
    "excludes": [["backward", "sinks"], ["backward", "softcap"]] if _GENERATION == 12 else [],
    "sizes": {"head_dim": _HEAD_SIZES, "value_dim": _HEAD_SIZES},
    "conventions": {"masked_nan": "may_spread"},
    "versions": {"flash_attn4": version("flash-attn-4"), "cutlass": cutlass.__version__},
}


def _arguments(
    scale: float, causal: bool, window: tuple[int, int], softcap: float, sinks: Tensor | None
) -> dict[str, Any]:
    return {
        "softmax_scale": scale,
        "causal": causal,
        "window_size": tuple(None if side < 0 else side for side in window),
        "softcap": softcap,
        "learnable_sink": sinks,
        "return_lse": True,
    }


@target("attention", name="flash_attn4.dense", **_DECLARATION)
def dense(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float,
    causal: bool,
    window: tuple[int, int],
    softcap: float,
    sinks: Tensor | None = None,
) -> Any:
    return flash_attn_func(q, k, v, **_arguments(scale, causal, window, softcap, sinks))


@target("attention", name="flash_attn4.varlen", **_DECLARATION)
def varlen(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    scale: float,
    causal: bool,
    window: tuple[int, int],
    softcap: float,
    sinks: Tensor | None = None,
) -> Any:
    return flash_attn_varlen_func(
        q,
        k,
        v,
        cu_seqlens_q=cu_seqlens_q,
        cu_seqlens_k=cu_seqlens_k,
        max_seqlen_q=max_seqlen_q,
        max_seqlen_k=max_seqlen_k,
        **_arguments(scale, causal, window, softcap, sinks),
    )
