"""Watches a running model, and saves the call that first made a NaN or an infinity.

This package names no op. `_watched` says which functions to watch, and what their arguments mean.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from .options import MAX_BYTES, Options
from .report import Capture, SavedCall

__all__ = ["Capture", "SavedCall", "capture"]


@contextmanager
def capture(
    folder: str | os.PathLike[str],
    *,
    calls: int = 1,
    shapes: bool = False,
    max_bytes: int = MAX_BYTES,
    rerun: bool = True,
) -> Iterator[Capture]:
    """Saves in `folder` the first attention, softmax or norm call that turns finite input into a
    non-finite output or gradient, and prints the command that shrinks it. It needs PyTorch.

    calls: how many such calls to save, each from another place in the model.
    shapes: also record the shapes, dtypes and options of all calls, in `folder`/shapes.json.
    max_bytes: a larger call is cut to the batch entry and head that failed.
    rerun: call some kernels again on the side, to see whether they leave a result unwritten.
    """
    from .. import _watched
    from .session import Session

    options = Options(Path(folder).absolute(), calls, shapes, max_bytes, rerun)
    with ExitStack() as stack:
        session = stack.enter_context(Session(options))
        _watched.watch_all(session)
        yield session.report
