"""flash_attn.*: FlashAttention 2, from 2.6 on."""

from __future__ import annotations

from typing import Any

import flash_attn
from torch import Tensor

from .._target import target
from . import HALF_DTYPES, UNTRIED

# Its LSE is left out: only a testing option returns it, and with causal ALiBi it is shifted.
_DECLARATION: dict[str, Any] = {
    "dtypes": HALF_DTYPES,
    "devices": "gpu",
    "layout": "BLHD",
    "causal": "bottom_right",
    "takes": ["gqa", "unequal_lengths", "inference"],
    "sizes": {"head_dim": {"max": 256}},
    "options": {"deterministic": [False, True]},
    "conventions": {"masked_nan": "may_spread"},
    "refuses": "This flash attention build does not support",
    "versions": {"flash_attn": flash_attn.__version__, **UNTRIED},
}


@target("attention", name="flash_attn.dense", **_DECLARATION)
def dense(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float,
    causal: bool,
    window: tuple[int, int],
    softcap: float,
    deterministic: bool,
    alibi_slopes: Tensor | None = None,
) -> Tensor:
    arguments = _arguments(scale, causal, window, softcap, deterministic, alibi_slopes)
    return flash_attn.flash_attn_func(q, k, v, **arguments)


@target("attention", name="flash_attn.varlen", **_DECLARATION)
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
    deterministic: bool,
    alibi_slopes: Tensor | None = None,
) -> Tensor:
    arguments = _arguments(scale, causal, window, softcap, deterministic, alibi_slopes)
    return flash_attn.flash_attn_varlen_func(
        q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, **arguments
    )


def _arguments(
    scale: float,
    causal: bool,
    window: tuple[int, int],
    softcap: float,
    deterministic: bool,
    alibi_slopes: Tensor | None,
) -> dict[str, Any]:
    return {
        "softmax_scale": scale,
        "causal": causal,
        "window_size": window,
        "softcap": softcap,
        "deterministic": deterministic,
        "alibi_slopes": None if alibi_slopes is None else alibi_slopes.float(),
    }
