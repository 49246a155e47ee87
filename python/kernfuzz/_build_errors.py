"""CUDA code that does not build or load is no fault of a kernel's, even during a call."""

from __future__ import annotations

import sys
import traceback
from types import FrameType

from ._emulator import stand_in
from ._errors import TargetError, describe

NO_CUDA = (
    f"the PyTorch of {sys.executable} has no CUDA; --python picks another interpreter, whose "
    "PyTorch needs no GPU"
)

_BUILDERS = ("torch.utils.cpp_extension", "tvm_ffi.cpp", f"{__package__}._emulator.extensions")
# Their variables that are set in a build with CUDA sources.
_SIGNS = ("with_cuda", "has_cuda", "cuda_sources", "cuda_files", "set_up_nvcc")


def _builds_cuda(frame: FrameType) -> bool:
    is_builder = str(frame.f_globals.get("__name__")).startswith(_BUILDERS)
    return is_builder and any(map(frame.f_locals.get, _SIGNS))


def raise_if_from_cuda_build(error: Exception) -> None:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    in_build = any(map(_builds_cuda, frames))
    needs_torch_cuda = isinstance(error, (ImportError, OSError)) and any(
        sign in str(error) for sign in ("libc10_cuda.so", "libtorch_cuda.so")
    )
    torch = sys.modules.get("torch")
    if (in_build or needs_torch_cuda) and torch and not torch.version.cuda:
        raise TargetError(f"it uses a CUDA extension, and {NO_CUDA}") from None
    if not in_build:
        return
    advice = ""
    if torch and not stand_in.is_loaded() and not torch.cuda.is_available():
        advice = " with no GPU in sight (--device emulated gives it one)"
    # The cause is only ninja's exit status, and the builder's frames tell the user nothing.
    error.__cause__ = None
    trace = error.__traceback__
    while trace and trace.tb_next and not _builds_cuda(trace.tb_next.tb_frame):
        trace = trace.tb_next
    if trace:
        trace.tb_next = None
    raise TargetError(f"its CUDA extension does not build{advice}: {describe(error)}") from None
