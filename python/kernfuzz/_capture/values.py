"""Finds the elements that are not finite, without disturbing the model."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)


@contextmanager
def unseen() -> Iterator[None]:
    """What runs here is hidden from autograd, from autocast's cache, and from the modes that count
    or record operators, as selective checkpointing does."""
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():  # noqa: SIM117
        with torch._C._DisableAutocast(), torch.no_grad():
            yield


def is_plain(tensor: Any) -> bool:
    """Whether its values can be read: it is no fake, nested, sparse or distributed tensor."""
    return (
        type(tensor) in PLAIN_TYPES
        and tensor.layout is torch.strided
        and not (tensor.is_nested or tensor.is_meta or torch._is_functional_tensor(tensor))
    )


def _computable(tensor: Any) -> Any:
    """FP8 has few operators."""
    return tensor.float() if tensor.element_size() == 1 else tensor


def checksum(tensor: Any) -> float:
    """It is taken of every result, so it pays for `unseen` only if a mode would see it."""
    if torch._C._len_torch_dispatch_stack() == 0 and tensor.element_size() > 1:
        # `data` and `tolist` are `detach` and `item` without a trip through the dispatcher.
        return float((tensor.data if tensor.requires_grad else tensor).sum().tolist())
    with unseen():
        return float(_computable(tensor).sum())


@dataclass(frozen=True)
class NonFinite:
    name: str
    flags: Any  # true for each such element
    has_nan: bool

    @property
    def kind(self) -> str:
        return "NaN" if self.has_nan else "infinity"

    def text(self) -> str:
        count, first = int(self.flags.sum()), list(first_true(self.flags))
        total = self.flags.numel()
        return f"{self.name} has {self.kind} in {count:,} of {total:,} elements, first at {first}"


def first_true(flags: Any) -> tuple[int, ...]:
    flat, index = int(flags.flatten().to(torch.uint8).argmax()), []
    for size in reversed(flags.shape):
        flat, entry = divmod(flat, size)
        index.append(entry)
    return tuple(reversed(index))


def non_finite(name: str, tensor: Any, allows_minus_infinity: bool = False) -> NonFinite | None:
    """A finite sum proves that every element is finite, and is the cheapest way to read them."""
    if not tensor.is_floating_point() or math.isfinite(checksum(tensor)):
        return None
    with unseen():
        values = _computable(tensor.cpu())
        nans = values.isnan()
        flags = nans | (values.isposinf() if allows_minus_infinity else values.isinf())
        return NonFinite(name, flags, bool(nans.any())) if flags.any() else None
