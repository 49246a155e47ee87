"""Targets that launch Triton kernels: see docs/cuda.md.

This module is imported for every target, so it imports neither Triton nor PyTorch until needed.
"""

from __future__ import annotations

import builtins
import os
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from typing import Any

from .. import _frameworks, _reach
from .._call import Call, Results
from .._emulator import stand_in
from .._emulator.api import Emulation
from .._errors import TargetError
from .._patching import is_users, patched
from .._target import Target


@cache
def _is_installed() -> bool:
    """With Triton's interpreter on, its kernels are ordinary functions that run on the CPU."""
    interprets = os.environ.get("TRITON_INTERPRET", "").lower() in ("1", "true", "on", "y", "yes")
    return not interprets and all(find_spec(name) is not None for name in ("torch", "triton"))


def _will_emulate(device: str | None) -> bool:
    import torch

    # Unlike is_available(), this starts no thread, so the worker can still fork.
    return device == "emulated" or (device is None and torch.cuda.device_count() == 0)


def _release() -> tuple[int, ...]:
    import triton

    return tuple(map(int, triton.__version__.split(".")[:2]))


def obstacle() -> str | None:
    if not _is_installed():
        return f"{sys.executable} has no Triton that compiles; --python picks another interpreter"
    if _release() < (3, 5):
        return "emulation needs Triton 3.5 or later, and this is {}.{}".format(*_release())
    return None


@contextmanager
def loading(device: str | None, uses_triton: bool = False) -> Iterator[None]:
    """Code that asks about the GPU as it is imported gets the emulated device's answers.

    That starts when it imports Triton, or when it imports PyTorch if the choice is already made.
    """
    triggers = {"triton", "torch"} if uses_triton or device == "emulated" else {"triton"}
    plain_import = builtins.__import__

    def watchful_import(name: str, *arguments: Any, **keywords: Any) -> Any:
        if name.partition(".")[0] in triggers and is_users(sys._getframe(1)):
            triggers.clear()
            if _will_emulate(device) and obstacle() is None:
                from .driver import emulated_gpu

                stack.enter_context(emulated_gpu(None))
        return plain_import(name, *arguments, **keywords)

    with ExitStack() as stack:
        if _is_installed() and not stand_in.is_loaded():
            stack.enter_context(patched(builtins, "__import__", watchful_import))
        yield


def _as_triton(target: Target, kernels: Sequence[Any], named: bool) -> Target:
    from . import autotune

    options = {**target.declaration["options"], **autotune.options_for(kernels, named)}
    return replace(
        target,
        launches_triton=True,
        declaration={**target.declaration, "options": options},
    )


def prepare(targets: Sequence[Target], device: str | None) -> list[Target]:
    """Marks those that launch Triton kernels, and gives them their autotuners' options."""
    prepared = list(targets)
    if not _is_installed():
        return prepared
    with loading(device):
        found = {i: _reach.reach_of(t) for i, t in enumerate(targets) if t.framework == "torch"}
    # Reading the code does not show a launch through a registry, so where no kernel is in sight,
    # those of the libraries that a target calls stand in. Failing that for every target, any do.
    nearby = {i: seen.kernels or _reach.kernels_in(seen.packages) for i, seen in found.items()}
    in_the_dark = not any(nearby.values())
    for i, seen in found.items():
        told = "emulated" in targets[i].devices or (in_the_dark and device == "emulated")
        kernels = nearby[i] or (_reach.kernels_in(None) if told or in_the_dark else [])
        if (kernels or told) and _release() >= (3, 0):
            prepared[i] = _as_triton(targets[i], kernels, named=bool(seen.kernels))
    return prepared


def versions_of(target: Target) -> dict[str, str]:
    if not target.launches_triton:
        return {}
    import triton

    return {"triton": str(triton.__version__)}


def _came_from_a_launch(error: BaseException) -> bool:
    modules = [
        frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__)
    ]
    return "triton.runtime.jit" in modules or "triton.runtime.driver" in modules


def run_on_cpu(call: Call) -> Results:
    """A launch that finds no device is no fault of the kernel's."""
    try:
        return _frameworks.run(call, "cpu")
    except Exception as error:
        if _is_installed() and _came_from_a_launch(error):
            remedy = 'declare devices=["gpu", "emulated"]'
            raise TargetError(
                "it launches a Triton kernel, which does not run on a CPU; "
                + ("leave out --device cpu" if call.target.launches_triton else remedy)
            ) from None
        raise


@contextmanager
def watching(call: Call) -> Iterator[None]:
    """Pins the autotuners to the case, and counts the specialisations."""
    with ExitStack() as stack:
        if call.target.launches_triton:
            from . import autotune, compiling

            stack.enter_context(autotune.pinned(call))
            stack.enter_context(compiling.counted(call))
        yield


def run_with_cpu_tensors(call: Call, emulation: Emulation) -> Results:
    """On the emulated device, with no stand-in under PyTorch."""
    from .driver import emulated_gpu
    from .memory import DeviceMemory

    with emulated_gpu(DeviceMemory(call, emulation)):
        return _frameworks.run(call, "cpu")
