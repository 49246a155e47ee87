"""vLLM's Triton kernels for attention over pages, and for the merge of attention states."""

from __future__ import annotations

from importlib.metadata import version
from typing import Any

import torch
from torch import Tensor
from vllm.v1.attention.ops.triton_merge_attn_states import merge_attn_states
from vllm.v1.attention.ops.triton_unified_attention import unified_attention
from vllm.v1.kv_cache_interface import KVQuantMode

from .._target import target
from . import ALL_DTYPES, HALF_DTYPES, gpu_architecture

_SHARED: dict[str, Any] = {
    "backward": False,
    "devices": ["gpu", "emulated"],
    "promises": ["repeatable"],
    "versions": {"vllm": version("vllm")},
}


def _as_the_engine_pads_it(page_table: Tensor, page_size: int) -> Tensor:
    """The kernel looks up a whole tile of keys, even past a sequence's last page."""
    sequences, width = page_table.shape
    padded = page_table.new_zeros(sequences, width + 128 // page_size)
    padded[:, :width] = page_table
    return padded


@target(
    "attention",
    name="vllm.unified_attention",
    dtypes=HALF_DTYPES,
    # Triton has E4M3 from sm_89 on.
    kv_dtypes=["fp8_e5m2", *(["fp8_e4m3"] if gpu_architecture() >= 89 else [])],
    layout="BLHD",
    causal="bottom_right",
    takes=["gqa", "huge_pool"],
    requires=["causal_bottom_right"],
    # Each of these sizes is a constant of the kernel.
    sizes={"head_dim": [64, 80], "page_size": 16, "kv_heads": 2, "head_group": [1, 5]},
    precision={"dequantized": "input"},
    conventions={"empty_row": "undefined", "spare_tokens": "untouched"},
    **_SHARED,
)
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    page_table: Tensor,
    seqused_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    scale: float,
    causal: bool,
    window: tuple[int, int],
    softcap: float,
    alibi_slopes: Tensor | None = None,
    sinks: Tensor | None = None,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
) -> Tensor:
    out = torch.empty_like(q)
    one = torch.ones(1, device=q.device)
    unified_attention(
        *(q, k, v, out, cu_seqlens_q, max_seqlen_q, seqused_k, max_seqlen_k, scale, causal),
        window_size=(window[0], 0),
        block_table=_as_the_engine_pads_it(page_table, k.shape[1]),
        softcap=softcap,
        q_descale=None,
        k_descale=one if k_scale is None else k_scale,
        v_descale=one if v_scale is None else v_scale,
        alibi_slopes=alibi_slopes,
        sinks=sinks,
        kv_quant_mode=KVQuantMode.NONE if k.dtype == q.dtype else KVQuantMode.FP8_PER_TENSOR,
    )
    return out


@target(
    "merge_states",
    name="vllm.merge_attn_states",
    dtypes=ALL_DTYPES,
    sizes={"splits": 2, "head_dim": [64, 80]},
    **_SHARED,
)
def merge(parts: Tensor, part_lse: Tensor) -> tuple[Tensor, Tensor]:
    out, lse = torch.empty_like(parts[0]), torch.empty_like(part_lse[0])
    merge_attn_states(out, parts[0], part_lse[0].T, parts[1], part_lse[1].T, lse.T)
    return out, lse
