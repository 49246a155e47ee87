"""In place of host_memory.py, for a plugin with CUDA code."""

import ctypes
import functools
from typing import Any

# == cuda_memory
DEVICE = (2, 0)  # DLPack's CUDA


@functools.lru_cache
def cuda_driver() -> ctypes.CDLL:
    driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    assert driver.cuInit(0) == 0, "there is no GPU; see the head of this file"
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxSetCurrent(context) == 0
    return driver


def cuda(function: str, *arguments: Any) -> None:
    error = getattr(cuda_driver(), function)(*arguments)
    assert error == 0, f"{function} gave CUDA error {error}"


def allocate(size: int, guard_after: bool) -> tuple[int, int]:
    """Managed memory, with a margin in which stray writes show. With `guard_after` there is none,
    so that the emulator or compute-sanitizer sees an access past its end."""
    address, room = ctypes.c_uint64(), max(size, 1) if guard_after else size + 4096
    cuda("cuMemAllocManaged", ctypes.byref(address), ctypes.c_size_t(room), 1)
    return address.value, room


def read_memory(address: int, size: int) -> bytes:
    cuda("cuCtxSynchronize")
    copy = ctypes.create_string_buffer(size)
    if size:
        cuda("cuMemcpy", copy, ctypes.c_uint64(address), ctypes.c_size_t(size))
    return copy.raw
