"""Sets each library up for the stand-in runtime and driver, when the program imports it."""

from __future__ import annotations

import importlib
import os
import sys
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from . import api, builds, cuda_bindings, cute
from .imports import after_import

WHERE_TO_GET_PTX = (
    "conda-forge's PyTorch for CUDA has PTX for sm_80 and sm_89, and a source build with "
    "TORCH_CUDA_ARCH_LIST=9.0+PTX has it for sm_90"
)

_for_good = ExitStack()


@cache
def aten_has_ptx() -> bool:
    """Whether the imported PyTorch has PTX for most of its own kernels."""
    folder = Path(str(sys.modules["torch"].__file__)).parent
    # On sm_90 and sm_100, ATen launches kernels that are empty in any other architecture's code.
    major, minor = api.gpu().capability
    arch = 10 * major + minor if major >= 9 else 0
    modules, with_ptx = api.count_modules(folder / "lib/libtorch_cuda.so", arch)
    return 2 * with_ptx > modules


def _set_up_torch() -> None:
    import torch

    if not torch.version.cuda:
        return
    # cuDNN is closed, and reaches the driver by private tables.
    torch.backends.cudnn.enabled = False
    if hasattr(torch.backends.cuda, "enable_cudnn_sdp"):
        torch.backends.cuda.enable_cudnn_sdp(False)
    # A GPU's context does not survive a fork, and the emulated one does.
    torch.cuda._is_in_bad_fork = lambda: False
    # PyTorch asserts that no forked process starts CUDA, so the parent does.
    os.register_at_fork(before=lambda: torch.cuda.is_available() and torch.cuda.init())
    if not aten_has_ptx():
        importlib.import_module(f"{__package__}.host_operators").register()


def _set_up_triton() -> None:
    from . import triton_ptx

    # An older one runs ptxas, and its PTX is taken from the cubin, without lines.
    if triton_ptx.release() >= triton_ptx.OLDEST_RELEASE:
        _for_good.enter_context(triton_ptx.compiling_to_ptx())


def set_up() -> None:
    """For a process that has the stand-ins loaded."""
    # Each tensor then has an allocation of its own, and so its own bounds and poison.
    os.environ["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1"
    for name in ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF", "CUDA_VISIBLE_DEVICES"):
        os.environ.pop(name, None)
    builds.set_environment(api.folder())
    after_import("torch", _set_up_torch)
    after_import("triton", _set_up_triton)
    cuda_bindings.set_up()
    cute.set_up()
