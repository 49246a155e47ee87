"""MultiheadAttention. With projections that only select, it computes plain attention exactly.

It documents nothing about a row with no key, so only the damage that such a row does to other rows
and to gradients counts. But the fast path stands in for one that gives such a row zeros, and is
held to that. In 16 bits its unfused paths round the scores, so it is run in FP32.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn import MultiheadAttention

from ..._target import target
from .masks import all_of, band, with_bias

_DECLARATION: dict[str, Any] = {
    "causal": ["top_left", "bottom_right"],
    "sizes": {"kv_heads": {"max": 4}, "head_dim": {"max": 32}},
    "options": {"need_weights": [True, False]},
    "conventions": {
        "empty_row": "undefined",
        "masked_nan": "may_spread",
        "mask": ["blocked", "allowed"],
    },
}


def _module(in_projection: Tensor, heads: int) -> MultiheadAttention:
    width, device = in_projection.shape[1], in_projection.device
    module = MultiheadAttention(width, heads, batch_first=True, device=device)
    with torch.no_grad():
        module.in_proj_weight.copy_(in_projection)
        module.out_proj.weight.copy_(torch.eye(width, device=device))
    return module


def _tokens(tensor: Tensor) -> Tensor:
    """[B,H,L,D] to [B,L,E]"""
    return tensor.transpose(1, 2).flatten(2)


def _heads(tokens: Tensor, q: Tensor) -> Tensor:
    return tokens.unflatten(2, (q.shape[1], q.shape[3])).transpose(1, 2)


def _allowed(mask: Tensor | None, encoding: str) -> Tensor | None:
    return ~mask if mask is not None and encoding == "blocked" else mask


def _masks(
    q: Tensor, k: Tensor, allowed: Tensor | None, key_mask: Tensor | None, bias: Tensor | None
) -> dict[str, Tensor]:
    """For this module true means blocked, and its two masks must be of one type."""
    masks = {}
    attn_mask = with_bias(allowed, bias)
    if attn_mask is not None:
        attn_mask = attn_mask[0, 0].expand(q.shape[2], k.shape[2])
        masks["attn_mask"] = ~attn_mask if bias is None else attn_mask
    if key_mask is not None:
        masks["key_padding_mask"] = (
            ~key_mask if bias is None else with_bias(key_mask, q.new_zeros(()))
        )
    return masks


@target(
    "attention",
    name="pytorch.mha",
    takes=["unequal_lengths", "strides", "inner_strides", "offsets", "inference"],
    promises=["validates"],
    **_DECLARATION,
)
def mha(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    causal: str | None,
    window: tuple[int, int],
    need_weights: bool,
    mask_encoding: str,
    key_mask: Tensor | None = None,
    mask: Tensor | None = None,
    bias: Tensor | None = None,
) -> dict[str, Any]:
    module = _module(torch.eye(q.shape[1] * q.shape[3], device=q.device).repeat(3, 1), q.shape[1])
    key_mask, mask = _allowed(key_mask, mask_encoding), _allowed(mask, mask_encoding)
    masks = _masks(q, k, all_of(mask, band(q, k, causal, window)), key_mask, bias)
    out, _ = module(_tokens(q), _tokens(k), _tokens(v), need_weights=need_weights, **masks)
    return {"out": _heads(out, q), "module": module}


@target(
    "attention",
    name="pytorch.mha.fast_path",
    backward=False,
    **_DECLARATION | {"conventions": _DECLARATION["conventions"] | {"empty_row": "zero"}},
)
def fast_path(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    causal: str | None,
    window: tuple[int, int],
    need_weights: bool,
    mask_encoding: str,
    key_mask: Tensor | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    """The fused path is for self-attention with an even number of heads.

    So a token is its q, k, v and zeros side by side, and the projections move each of the three
    into the first quarter of the heads.
    """
    width = q.shape[1] * q.shape[3]
    x = torch.cat([_tokens(q), _tokens(k), _tokens(v), torch.zeros_like(_tokens(q))], 2)
    projection = q.new_zeros(3, 4 * width, 4 * width)
    projection[:, :width] = torch.eye(3 * width, 4 * width, device=q.device).view(3, width, -1)
    module = _module(projection.flatten(0, 1), 4 * q.shape[1]).eval()
    key_mask, mask = _allowed(key_mask, mask_encoding), _allowed(mask, mask_encoding)
    masks = _masks(q, k, all_of(mask, band(q, k, causal, window)), key_mask, None)
    with torch.inference_mode():
        out, _ = module(x, x, x, need_weights=need_weights, **masks)
    return _heads(out[..., :width], q)
