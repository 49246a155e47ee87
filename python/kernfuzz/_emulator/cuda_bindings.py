"""Sends the calls of `cuda.bindings.runtime` to the stand-in runtime.

The package has NVIDIA's runtime linked into it, which needs the driver's private tables. But its
Python functions call those of `cuda.bindings.cyruntime`, its published Cython interface, and these
have the names and signatures of CUDA's own. Cython exports each as a capsule with its address.
"""

from __future__ import annotations

import ctypes
import sys

from . import api
from .imports import after_import

_INTERFACE = "cuda.bindings.cyruntime"


def _redirect() -> None:
    is_cuda_12 = sys.modules["cuda.bindings"].__version__.startswith("12.")
    stand_in = ctypes.CDLL(str(api.folder() / f"libcudart.so.{12 if is_cuda_12 else 13}"))
    set_address = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)(
        ("PyCapsule_SetPointer", ctypes.pythonapi)
    )
    for name, capsule in sys.modules[_INTERFACE].__pyx_capi__.items():
        # CUDA 12's headers rename it with a macro.
        symbol = f"{name}_v2" if is_cuda_12 and name == "cudaGetDeviceProperties" else name
        if function := getattr(stand_in, symbol, None):
            set_address(capsule, ctypes.cast(function, ctypes.c_void_p))


def set_up() -> None:
    after_import(_INTERFACE, _redirect)
