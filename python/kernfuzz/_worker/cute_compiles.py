"""Watches what CuTe DSL compiles and launches in a call."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .._call import Call
from .._emulator import stand_in
from .._emulator.api import Emulation
from .._emulator.caches import digest
from .._emulator.imports import after_import
from .compiling import CompileWatch

_COMPILER = "cutlass.base_dsl.compiler"


class CuteCompiles:
    def __init__(self, watch: CompileWatch) -> None:
        self._watch = watch
        self._call: Call | None = None
        after_import(_COMPILER, self._wrap_compiler)

    def _wrap_compiler(self) -> None:
        compiler = sys.modules[_COMPILER].Compiler
        plain_compile = compiler.compile

        def watched_compile(owner: Any, module: Any, *others: Any, **named: Any) -> Any:
            call, start = self._call, time.perf_counter()
            # A GPU does not say what it launches, so there only what is compiled can count.
            if call is not None and not stand_in.is_loaded():
                call.specialisations.add(digest(str(module)))
            try:
                with self._watch.blocked():
                    return plain_compile(owner, module, *others, **named)
            finally:
                if call is not None:
                    call.compile_seconds += time.perf_counter() - start

        compiler.compile = watched_compile

    @contextmanager
    def counted(self, call: Call, emulation: Emulation) -> Iterator[None]:
        """The emulator names each module that is new to it, even one from a cache on disk."""
        self._call = call
        try:
            yield
        finally:
            self._call = None
            for module in (emulation.report or {}).get("modules", []):
                if name := module.pop("specialisation", None):
                    call.specialisations.add(name)
