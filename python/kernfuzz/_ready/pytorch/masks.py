"""A case's masks, for functions that take only one."""

from __future__ import annotations

import torch
from torch import Tensor

NO_WINDOW = (-1, -1)


def band(q: Tensor, k: Tensor, causal: str | None, window: tuple[int, int]) -> Tensor | None:
    """The keys that `causal` and `window` allow, as [1,1,Lq,Lk]; None if that is all."""
    left, right = window[0], 0 if causal else window[1]
    if (left, right) == NO_WINDOW:
        return None
    queries, keys = q.shape[2], k.shape[2]
    allowed = torch.ones(1, 1, queries, keys, dtype=torch.bool, device=q.device)
    shift = keys - queries if causal == "bottom_right" else 0
    if left >= 0:
        allowed = allowed.triu(shift - left)
    return allowed.tril(shift + right) if right >= 0 else allowed


def all_of(*masks: Tensor | None) -> Tensor | None:
    allowed = None
    for mask in masks:
        if mask is not None:
            allowed = mask if allowed is None else allowed & mask
    return allowed


def per_key(key_mask: Tensor | None) -> Tensor | None:
    return None if key_mask is None else key_mask[:, None, None]


def with_bias(allowed: Tensor | None, bias: Tensor | None) -> Tensor | None:
    """Boolean if there is no bias, and otherwise additive."""
    if allowed is None or bias is None:
        return allowed if bias is None else bias
    return torch.where(allowed, bias, -torch.inf)
