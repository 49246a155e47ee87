"""Attention on packed sequences: jagged nested tensors, and varlen_attn."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Callable
from importlib.util import find_spec

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from ..._target import target
from .. import ALL_DTYPES, HALF_DTYPES, absent


def jagged(
    q: Tensor, k: Tensor, v: Tensor, cu_seqlens_q: Tensor, cu_seqlens_k: Tensor, scale: float
) -> Tensor:
    # Nested tensors have the same ragged size only if they share one tensor of offsets.
    offsets_q, offsets_k = cu_seqlens_q.long(), cu_seqlens_k.long()
    nested = [
        torch.nested.nested_tensor_from_jagged(values, offsets).transpose(1, 2)
        for values, offsets in [(q, offsets_q), (k, offsets_k), (v, offsets_k)]
    ]
    return scaled_dot_product_attention(*nested, scale=scale).transpose(1, 2).values()


def _declare_varlen(function: Callable[..., Tensor]) -> None:
    """Releases have added parameters. A case has only what the installed one takes."""
    known = list(inspect.signature(function).parameters)

    @target(
        "attention",
        name="pytorch.varlen_attn",
        dtypes=HALF_DTYPES,
        devices="gpu",
        causal="bottom_right",
        takes=["unequal_lengths", *(["gqa"] if "enable_gqa" in known else [])],
        excludes=[
            *([] if "scale" in known else [["scale"]]),
            *([] if "window_size" in known else [["window"]]),
        ],
        sizes={"head_dim": {"max": 256, "multiple_of": 8}},
        conventions={"masked_nan": "may_spread"},
    )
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
    ) -> Tensor:
        arguments: dict[str, object] = {"scale": scale} if "scale" in known else {}
        if "window_size" in known:
            arguments["window_size"] = (window[0], 0 if causal else window[1])
        else:
            arguments["is_causal"] = causal
        if q.shape[1] != k.shape[1]:
            arguments["enable_gqa"] = True
        boundaries = cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k
        return function(q, k, v, *boundaries, **arguments)


if hasattr(torch.nested, "nested_tensor_from_jagged"):
    target(
        "attention",
        name="pytorch.sdpa.jagged",
        dtypes=ALL_DTYPES,
        takes=["unequal_lengths", "unequal_dims", "offsets"],
        conventions={"masked_nan": "may_spread", "spare_tokens": "refused"},
    )(jagged)
else:
    absent["pytorch.sdpa.jagged"] = "this PyTorch has no nested_tensor_from_jagged"

if find_spec("torch.nn.attention") and find_spec("torch.nn.attention.varlen"):
    _declare_varlen(importlib.import_module("torch.nn.attention.varlen").varlen_attn)
else:
    absent["pytorch.varlen_attn"] = "this PyTorch has no torch.nn.attention.varlen"
