"""Tells the harness when a call is slow because something is being compiled."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from .channel import Channel

_INTERVAL_SECONDS = 0.05
_MAX_SIGNATURES = 1 << 16

# Modules that are on the stack while code is compiled, tuned or imported, and not while it runs.
_COMPILERS = (
    "importlib._bootstrap",
    "subprocess",
    "torch._dynamo.convert_frame",
    "torch._inductor.async_compile",
    "torch._inductor.compile_fx",
    "torch._inductor.runtime.benchmarking",
    "torch.utils.cpp_extension",
    "triton.compiler",
    "triton.runtime.build",
    "triton.testing",
    "jax._src.compiler",
    "jax._src.interpreters.mlir",
    "numba.core.compiler",
    "cupy.cuda.compiler",
    "flashinfer.jit",
)


def _is_compiling(frame: FrameType | None) -> bool:
    while frame is not None:
        if str(frame.f_globals.get("__name__")).startswith(_COMPILERS):
            return True
        frame = frame.f_back
    return False


class CompileWatch:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._calling = False
        self._signatures: set[int] = set()
        threading.Thread(target=self._watch, name="kernfuzz-compile-watch", daemon=True).start()

    def _watch(self) -> None:
        while True:
            time.sleep(_INTERVAL_SECONDS)
            # On a GPU, the backward pass has a thread of its own.
            if self._calling and any(map(_is_compiling, sys._current_frames().values())):
                with self._channel.lock:
                    if self._calling:
                        self._channel.send(b"!compiling")

    @contextmanager
    def watching(self, signature: str) -> Iterator[None]:
        """A call like no earlier one gets more time, for a compiler that is not listed above."""
        if hash(signature) not in self._signatures:
            if len(self._signatures) >= _MAX_SIGNATURES:
                self._signatures.clear()
            self._signatures.add(hash(signature))
            self._channel.send(b"!first")
        self._calling = True
        try:
            yield
        finally:
            with self._channel.lock:
                self._calling = False
