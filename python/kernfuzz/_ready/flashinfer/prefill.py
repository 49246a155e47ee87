"""Prefill on its FlashAttention-2 kernels: one request, and ragged and paged batches.

The batches take no softcap, since theirs are the slowest modules to build.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import flashinfer
import torch
from torch import Tensor

from ..._target import target
from . import shared

_PREFILL: dict[str, Any] = {
    **shared.ATTENTION,
    "layout": "BLHD",
    "causal": ["top_left", "bottom_right"],
    "precision": shared.TENSOR_CORES,
}
_TAKES = ["gqa", "unequal_lengths", "offsets"]


def _band(queries: int, keys: int, causal: str | None, window: tuple[int, int]) -> Tensor:
    own = torch.arange(queries)[:, None] + (keys - queries if causal == "bottom_right" else 0)
    ahead = torch.arange(keys) - own
    left, right = window[0], 0 if causal else window[1]
    return ((ahead >= -left) | (left < 0)) & ((ahead <= right) | (right < 0))


def _masking(
    q: Tensor,
    lengths: Sequence[tuple[int, int]],
    causal: str | None,
    window: tuple[int, int],
    mask: Tensor | None = None,
) -> dict[str, Any]:
    """Its causal mask and left window are aligned bottom-right. Any other is a custom mask."""
    is_aligned = causal == "bottom_right" or all(queries == keys for queries, keys in lengths)
    left = shared.window_left(q, window[0] if is_aligned else -1)
    rest = (-1 if is_aligned else window[0], -1 if causal else window[1])
    if mask is None and rest == (-1, -1) and (is_aligned or not causal):
        return {"causal": causal is not None, "window_left": left}
    bands = [_band(queries, keys, causal, rest) for queries, keys in lengths]
    custom = (
        torch.cat([band.flatten() for band in bands]) if mask is None else bands[0] & mask.cpu()
    )
    return {"custom_mask": custom.cuda(), "window_left": left}


@target(
    "attention",
    name="flashinfer.prefill.single",
    takes=[*_TAKES, "strides"],
    sizes={"batch": 1, "head_dim": shared.SINGLE_HEAD_DIM},
    conventions=shared.CONVENTIONS,
    **{**_PREFILL, "excludes": [*_PREFILL["excludes"], ["causal_bottom_right", "fewer_keys"]]},
)
def single(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float,
    causal: str | None,
    window: tuple[int, int],
    softcap: float,
    mask: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    shape = (q.shape[1], k.shape[1])
    masking = _masking(q, [shape], causal, window, None if mask is None else mask[0, 0])
    if "custom_mask" in masking:
        masking["custom_mask"] = masking["custom_mask"].reshape(shape)
    out, lse = flashinfer.single_prefill_with_kv_cache(
        *(q[0], k[0], v[0]),
        sm_scale=scale,
        logits_soft_cap=softcap,
        backend="fa2",
        return_lse=True,
        **masking,
    )
    return out[None], lse.T[None]


@target(
    "attention",
    name="flashinfer.prefill.ragged",
    takes=[*_TAKES, "strides"],
    sizes={"head_dim": shared.BATCH_HEAD_DIM},
    # The tensors are documented to end where their last segment does.
    conventions={**shared.CONVENTIONS, "spare_tokens": "refused"},
    **_PREFILL,
)
def ragged(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    scale: float,
    causal: str | None,
    window: tuple[int, int],
) -> tuple[Tensor, Tensor]:
    lengths = list(zip(cu_seqlens_q.cpu().diff().tolist(), cu_seqlens_k.cpu().diff().tolist()))
    wrapper = shared.planned(
        partial(flashinfer.BatchPrefillWithRaggedKVCacheWrapper, backend="fa2"),
        torch.empty,
        *(cu_seqlens_q, cu_seqlens_k, q.shape[1], k.shape[1], q.shape[2]),
        sm_scale=scale,
        q_data_type=q.dtype,
        **_masking(q, lengths, causal, window),
    )
    out, lse = wrapper.run(q, k, v, return_lse=True)
    return out, lse.T


@target(
    "attention",
    name="flashinfer.prefill.paged",
    takes=_TAKES,  # K and V with different strides would need another module.
    sizes={"head_dim": shared.BATCH_HEAD_DIM},
    conventions=shared.CONVENTIONS,
    **_PREFILL,
)
def paged(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    page_table: Tensor,
    seqused_k: Tensor,
    scale: float,
    causal: str | None,
    window: tuple[int, int],
) -> tuple[Tensor, Tensor]:
    batch, queries, heads, head_dim = q.shape
    _, page_size, kv_heads, _ = k.shape
    wrapper = shared.planned(
        partial(flashinfer.BatchPrefillWithPagedKVCacheWrapper, backend="fa2"),
        torch.empty,
        (torch.arange(batch + 1, dtype=torch.int32) * queries).cuda(),
        *shared.page_lists(page_table, seqused_k, page_size),
        *(heads, kv_heads, head_dim, page_size),
        sm_scale=scale,
        q_data_type=q.dtype,
        **_masking(q, [(queries, keys) for keys in seqused_k.tolist()], causal, window),
    )
    out, lse = wrapper.run(q.flatten(0, 1), (k, v), return_lse=True)
    return out.reshape(q.shape), lse.reshape(batch, queries, heads).transpose(1, 2)
