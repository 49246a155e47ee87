"""FlexAttention, compiled. A case's masks become its block mask, and the rest its score_mod."""

from __future__ import annotations

import importlib
from functools import cache
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from ..._errors import Refusal
from ..._target import target
from .. import ALL_DTYPES, absent
from .masks import all_of, band, per_key

_NAME = "pytorch.flex_attention"


@cache
def _functions() -> tuple[Any, Any]:
    module = importlib.import_module("torch.nn.attention.flex_attention")
    return torch.compile(module.flex_attention), module.create_block_mask


@cache
def _compiles_for_the_cpu() -> bool:
    """Its CPU kernel needs a C++ compiler whose vector code loads. Finding out takes seconds."""
    try:
        return bool(importlib.import_module("torch._inductor.cpu_vec_isa").pick_vec_isa())
    except RuntimeError:
        return False


def flex(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    causal: str | None,
    window: tuple[int, int],
    softcap: float,
    key_mask: Tensor | None = None,
    mask: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    if q.device.type == "cpu" and not _compiles_for_the_cpu():
        raise Refusal("Inductor cannot build vector code here; conda's needs libsleef.so preloaded")
    attend, create_block_mask = _functions()
    shape = (*q.shape[:3], k.shape[2])
    allowed = all_of(mask, per_key(key_mask), band(q, k, causal, window))
    # Whole tensors, and the cap as one, leave the compiler the fewest variants.
    terms = None if bias is None else bias.float().expand(shape).contiguous()
    cap = q.new_tensor(softcap, dtype=torch.float32) if softcap else None

    def score_mod(score: Tensor, b: Tensor, h: Tensor, query: Tensor, key: Tensor) -> Tensor:
        score = score if cap is None else cap * torch.tanh(score / cap)
        return score if terms is None else score + terms[b, h, query, key]

    block_mask = None
    if allowed is not None:
        dense = allowed.expand(shape).contiguous()
        block_mask = create_block_mask(
            lambda b, h, query, key: dense[b, h, query, key], *shape, device=q.device
        )
    return attend(q, k, v, score_mod, block_mask, enable_gqa=q.shape[1] != k.shape[1])


def _declare(**declaration: Any) -> None:
    target(
        "attention",
        name=_NAME,
        dtypes=ALL_DTYPES,
        causal=["top_left", "bottom_right"],
        takes=["batched_mask", "gqa", "unequal_lengths"],
        sizes={"head_dim": [16, 64], "kv_heads": [1, 2], "head_group": [1, 2]},
        conventions={"masked_nan": "may_spread"},
        **declaration,
    )(flex)


if torch.__version__ >= "2.6" and find_spec("torch.nn.attention.flex_attention"):
    _declare(devices="gpu")
    _declare(devices="cpu", backward=False)
else:
    absent[_NAME] = "it needs PyTorch 2.6"
