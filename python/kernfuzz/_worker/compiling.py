"""Tells the harness when a call is slow because something is being compiled."""

from __future__ import annotations

import sys
import threading
import time
from types import FrameType

from .channel import Channel

_INTERVAL_SECONDS = 0.05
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
