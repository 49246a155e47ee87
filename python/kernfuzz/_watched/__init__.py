"""The functions that a capture watches, and how the arguments of each make a call of an op.

This is the inverse of `_ready`, which turns a call of an op into the arguments of such a function.
"""

from __future__ import annotations

from .._capture.session import Session
from . import aten, declared, flex, mha, transformers, varlen


def watch_all(session: Session) -> None:
    for library in (aten, mha, varlen, flex, transformers, declared):
        library.watch(session)
