"""Has libraries that compile at run time make PTX with lines, in caches that a GPU never uses."""

from __future__ import annotations

import configparser
import io
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from . import api, extensions, toolkit
from .caches import cache, digest
from .imports import before_import


def _set_nvcc_environment() -> None:
    # With no cache to write to, what compiles nothing must still run.
    with suppress(OSError):
        toolkit.use()
    # An environment that was not activated has its ninja beside its Python.
    if shutil.which("ninja") is None:
        path = os.environ.get("PATH", os.defpath)
        os.environ["PATH"] = f"{path}{os.pathsep}{Path(sys.executable).parent}"
    gpu = api.gpu()
    target = gpu.target.removeprefix("sm_")
    dotted = target.replace(f"{gpu.major}{gpu.minor}", f"{gpu.major}.{gpu.minor}")  # "9.0a"
    os.environ.update(
        KERNFUZZ_NVCC_TARGET=target,  # for with-ptx.sh
        TORCH_CUDA_ARCH_LIST=f"{dotted}+PTX",
        TVM_FFI_CUDA_ARCH_LIST=dotted,
        TVM_FFI_CACHE_DIR=str(cache() / "tvm-ffi"),
        FLASHINFER_CUDA_ARCH_LIST=dotted,
        FLASHINFER_WORKSPACE_BASE=str(cache() / "flashinfer"),
        FLASHINFER_NO_DOWNLOAD="1",
    )


def _hide_ready_built_flashinfer() -> None:
    """Its modules have no PTX. None in sys.modules makes a package look uninstalled."""
    sys.modules.setdefault("flashinfer_jit_cache", None)  # type: ignore[arg-type]
    os.environ.pop("FLASHINFER_DISABLE_JIT", None)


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
    before_import("flashinfer", _hide_ready_built_flashinfer)
    extensions.settings.set_up_nvcc = _set_nvcc_environment
    extensions.take_over()


def keep_packages_apart() -> None:
    """For pip and setup.py, which would otherwise reuse what they have built for a GPU."""
    os.environ["PIP_CACHE_DIR"] = str(cache() / "pip")
    settings, text = configparser.RawConfigParser(), io.StringIO()
    settings.read(os.environ.get("DIST_EXTRA_CONFIG", []))
    # Without `force`, a build in place leaves a newer library where it is.
    settings.read_dict({"build": {"build_base": "build/emulated"}, "build_ext": {"force": "1"}})
    settings.write(text)
    file = cache() / f"setuptools-{digest(text.getvalue())}.cfg"
    with suppress(OSError):
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            draft = file.with_suffix(f".{os.getpid()}")
            draft.write_text(text.getvalue())
            draft.replace(file)
        os.environ["DIST_EXTRA_CONFIG"] = str(file)
