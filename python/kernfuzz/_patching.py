"""Changes to other libraries that last for a while, and apply to the user's code alone."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

_PLUMBING = frozenset({"torch", "triton", "kernfuzz"})


@contextmanager
def patched(owner: Any, name: str, value: Any) -> Iterator[None]:
    earlier = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, earlier)


def is_users_module(name: object) -> bool:
    """Libraries of kernels and ready-made targets count as the user's."""
    return isinstance(name, str) and (
        name.partition(".")[0] not in _PLUMBING or name.startswith("kernfuzz._ready.")
    )


def is_users(frame: FrameType) -> bool:
    return is_users_module(frame.f_globals.get("__name__"))
