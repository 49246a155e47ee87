"""Loads the stand-in runtime and driver in place of NVIDIA's, for a PyTorch built with CUDA."""

from __future__ import annotations

import ctypes
import os
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from .._errors import TargetError
from . import api, libraries

_loaded: list[ctypes.CDLL] = []


def is_loaded() -> bool:
    return bool(_loaded)


@cache
def torch_has_cuda() -> bool:
    """It does not import PyTorch, which would bind to NVIDIA's runtime."""
    spec = find_spec("torch")
    version = Path(spec.origin).with_name("version.py") if spec and spec.origin else None
    if version is None or not version.exists():
        return False
    return re.search(r"""(?m)^cuda\b.*= *['"]""", version.read_text()) is not None


def _count_gpus() -> int:
    driver, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    driver.cuInit(0)
    driver.cuDeviceGetCount(ctypes.byref(count))
    return count.value


def _has_gpu() -> bool:
    """A child asks, since a driver that has been loaded keeps its name and starts threads."""
    child = os.fork()
    if child == 0:
        found = False
        try:
            found = _count_gpus() > 0
        finally:
            os._exit(0 if found else 1)
    return os.waitpid(child, 0)[1] == 0


def load_if_wanted(device: str | None) -> None:
    """Call it before PyTorch is imported. `device` is the one that the user asked for."""
    if device not in (None, "emulated") or not torch_has_cuda() or (not device and _has_gpu()):
        return
    try:
        api.library()
    except TargetError:
        return  # A target that needs the emulator is told why, when it is placed.
    # Later libraries then find these by their file names, and bind to their symbols first.
    for name in ("libcuda.so.1", "libcudart.so.12", "libcudart.so.13"):
        _loaded.append(ctypes.CDLL(str(api.folder() / name), os.RTLD_GLOBAL))
    libraries.set_up()
