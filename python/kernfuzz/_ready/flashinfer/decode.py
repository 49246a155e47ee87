"""Decode on CUDA cores, its default: one request, and a batch over pages.

With `use_tensor_cores` it would call the prefill kernels, which have targets of their own.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import flashinfer
import torch
from torch import Tensor

from ..._target import target
from . import shared

# The one query is the last token, so it sees every key, and its window counts from the end.
_DECODE: dict[str, Any] = {
    **shared.ATTENTION,
    "causal": "bottom_right",
    "requires": ["causal_bottom_right"],
    "conventions": shared.CONVENTIONS,
}
# Its kernels are built for these numbers of query heads on a KV head.
_SIZES: dict[str, Any] = {"queries": 1, "head_group": [1, 2, 3, 4, 6, 8, 16]}


@target(
    "attention",
    name="flashinfer.decode.single",
    layout="BLHD",
    takes=["gqa", "unequal_lengths", "offsets"],
    sizes={**_SIZES, "batch": 1, "head_dim": shared.SINGLE_HEAD_DIM},
    **_DECODE,
)
def single(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float,
    causal: bool,
    window: tuple[int, int],
    softcap: float,
) -> tuple[Tensor, Tensor]:
    out, lse = flashinfer.single_decode_with_kv_cache(
        *(q[0, 0], k[0], v[0]),
        sm_scale=scale,
        window_left=shared.window_left(q, window[0]),
        logits_soft_cap=softcap,
        return_lse=True,
    )
    return out[None, None], lse[None, :, None]


@target(
    "attention",
    name="flashinfer.decode.paged",
    takes=["gqa", "strides", "offsets"],
    sizes={**_SIZES, "head_dim": shared.BATCH_HEAD_DIM},
    refuses="K/V strides differ",
    **_DECODE,
)
def paged(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    page_table: Tensor,
    seqused_k: Tensor,
    scale: float,
    causal: bool,
    window: tuple[int, int],
    softcap: float,
) -> tuple[Tensor, Tensor]:
    _, kv_heads, page_size, head_dim = k.shape
    wrapper = shared.planned(
        partial(flashinfer.BatchDecodeWithPagedKVCacheWrapper, kv_layout="HND"),
        torch.zeros,  # as its documentation asks
        *shared.page_lists(page_table, seqused_k, page_size),
        *(q.shape[1], kv_heads, head_dim, page_size),
        sm_scale=scale,
        window_left=shared.window_left(q, window[0]),
        logits_soft_cap=softcap,
        q_data_type=q.dtype,
    )
    out, lse = wrapper.run(q[:, :, 0], (k, v), return_lse=True)
    return out[:, :, None], lse[:, :, None]
