"""Tells the harness when a call is slow because something is being compiled."""

from __future__ import annotations

import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from .channel import Channel

_INTERVAL_SECONDS = 0.05
_IMPORT_INTERVAL_SECONDS = 60  # well within kLoadTimeout in core/runner/worker.cpp
_MAX_REQUESTS = 1 << 16

# Modules that are on the stack while code is compiled, tuned or imported, and not while it runs.
_COMPILERS = (
    "importlib._bootstrap",
    "subprocess",
    "torch._dynamo.convert_frame",
    "torch._inductor.async_compile",
    "torch._inductor.compile_fx",
    "torch._inductor.runtime.benchmarking",
    "torch.utils.cpp_extension",
    "tvm_ffi.cpp",
    "kernfuzz._emulator.extensions",
    "triton.compiler",
    "triton.runtime.build",
    "triton.testing",
    "jax._src.compiler",
    "jax._src.interpreters.mlir",
    "numba.core.compiler",
    "cupy.cuda.compiler",
    "flashinfer.jit",
    "cutlass.base_dsl.compiler",
    "cutlass.base_dsl.dsl",
    "quack.cache",
    "flash_attn.cute.cache_utils",
)


def _is_compiling(frame: FrameType | None, importing: bool = False) -> bool:
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if module.startswith(_COMPILERS) and not (importing and module.startswith("importlib")):
            return True
        frame = frame.f_back
    return False


@contextmanager
def watching_import(channel: Channel) -> Iterator[None]:
    """A file may build an extension as it is imported. A thread would rule out forking."""

    def look(number: int, frame: FrameType | None) -> None:
        if _is_compiling(frame, importing=True):
            channel.send(b"!compiling")

    signal.signal(signal.SIGALRM, look)
    signal.setitimer(signal.ITIMER_REAL, _IMPORT_INTERVAL_SECONDS, _IMPORT_INTERVAL_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        if signal.getsignal(signal.SIGALRM) is look:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)


class CompileWatch:
    """It watches while it is entered."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._calling = False
        self._requests: set[int] = set()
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
    def blocked(self) -> Iterator[None]:
        """Around a compiler that holds the GIL, and so keeps the watching thread from running."""
        with self._channel.lock:
            calling, self._calling = self._calling, False
            if calling:
                self._channel.send(b"!blocked")
        try:
            yield
        finally:
            with self._channel.lock:
                self._calling = calling
                if calling:
                    self._channel.send(b"!compiling")

    def is_new(self, request: bytes) -> bool:
        """A call like no earlier one gets more time, for a compiler that is not listed above."""
        if (key := hash(request)) in self._requests:
            return False
        if len(self._requests) >= _MAX_REQUESTS:
            self._requests.clear()
        self._requests.add(key)
        return True

    def __enter__(self) -> None:
        self._calling = True

    def __exit__(self, *exception: object) -> None:
        with self._channel.lock:
            self._calling = False
