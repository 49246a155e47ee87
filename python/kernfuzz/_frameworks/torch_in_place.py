"""Inputs that a function may overwrite, and gradients that it writes over them."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import torch

from .._call import Call


class _Intermediate(torch.autograd.Function):
    """The same memory, as if an earlier layer had computed it: a leaf cannot be overwritten."""

    @staticmethod
    def forward(ctx: Any, leaf: Any) -> Any:
        return leaf.detach()

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> Any:
        return gradient


def overwritable(call: Call, tensors: Mapping[str, Any]) -> dict[str, Any]:
    """The tensors to hand to the function."""
    overwritten = set(call.in_place.values()).intersection(call.gradients)
    return {**tensors, **{name: _Intermediate.apply(tensors[name]) for name in overwritten}}


def was_hidden_from_autograd(result: Any) -> bool:
    """Whether autograd takes it for the input still, as when a bare kernel has overwritten it."""
    return type(result.grad_fn) is _Intermediate._backward_cls


def watch_gradients(call: Call, tensors: Mapping[str, Any]) -> dict[str, Any]:
    """The backward pass fills it with those that are written in place. A `grad` may be a copy."""
    seen: dict[str, Any] = {}
    for name in call.gradients:
        if f"grad_{name}" in call.in_place:
            tensors[name].register_hook(partial(seen.__setitem__, f"grad_{name}"))
    return seen


def place_of(tensor: Any) -> tuple[int, Any, tuple[int, ...]]:
    return tensor.data_ptr(), tensor.dtype, tensor.stride()
