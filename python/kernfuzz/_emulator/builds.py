"""Has libraries that compile at run time make PTX with lines, in caches that a GPU never uses."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from . import toolkit
from .caches import cache
from .imports import before_import


def _set_nvcc_environment() -> None:
    # With no cache to write to, what compiles nothing must still run.
    with suppress(OSError):
        toolkit.use()
    os.environ.update(
        TORCH_CUDA_ARCH_LIST="8.0+PTX",
        TVM_FFI_CUDA_ARCH_LIST="8.0",
        TVM_FFI_CACHE_DIR=str(cache() / "tvm-ffi"),
        FLASHINFER_CUDA_ARCH_LIST="8.0",
        FLASHINFER_WORKSPACE_BASE=str(cache() / "flashinfer"),
    )


def set_environment(stand_ins: Path) -> None:
    """`stand_ins` is the folder of the stand-in libraries."""
    os.environ["TRITON_LIBCUDA_PATH"] = str(stand_ins)
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(cache() / "inductor")
    # A compiler in another process would run ptxas, and lose the lines.
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    _set_nvcc_environment()
    # The program may have set these variables itself since it started.
    for library in ("torch.utils.cpp_extension", "tvm_ffi", "flashinfer"):
        before_import(library, _set_nvcc_environment)
