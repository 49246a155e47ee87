"""Watches what Triton compiles and launches in a call."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from triton.compiler.compiler import CompiledKernel
from triton.runtime.jit import JITFunction

from .._call import Call
from .._emulator import api, stand_in
from .._patching import patched


def _name_memory(name: str, value: Any) -> None:
    """Reports then call a tensor by the kernel's parameter, unless it is one of the inputs."""
    if isinstance(value, tuple):
        for index, member in enumerate(value):
            _name_memory(f"{name}[{index}]", member)
    # A tensor descriptor and triton.reinterpret() wrap a tensor.
    elif hasattr(tensor := getattr(value, "base", value), "element_size"):
        api.name_memory(tensor.data_ptr(), name, tensor.element_size())


@contextmanager
def counted(call: Call) -> Iterator[None]:
    """Notes each specialisation that is launched, and the time to compile or load it."""
    plain_metadata = CompiledKernel.launch_metadata
    plain_compile = getattr(JITFunction, "_do_compile", None)
    if plain_compile is None:  # before Triton 3.5
        yield
        return

    def noted_compile(*arguments: Any, **keywords: Any) -> Any:
        start = time.perf_counter()
        try:
            return plain_compile(*arguments, **keywords)
        finally:
            call.compile_seconds += time.perf_counter() - start

    def before_launch(kernel: Any, grid: Any, stream: Any, *arguments: Any) -> Any:
        call.specialisations.add(kernel.hash[:16])
        if stand_in.is_loaded():
            for name, value in zip(kernel.src.signature, arguments):
                _name_memory(name, value)
        return plain_metadata(kernel, grid, stream, *arguments)

    with ExitStack() as stack:
        stack.enter_context(patched(JITFunction, "_do_compile", noted_compile))
        stack.enter_context(patched(CompiledKernel, "launch_metadata", before_launch))
        yield
