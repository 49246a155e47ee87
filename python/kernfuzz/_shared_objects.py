"""The shared objects of this process, and which of them hold CUDA kernels."""

from __future__ import annotations

import ctypes
import mmap
import os
import re
import struct
from contextlib import suppress
from functools import cache
from pathlib import Path

# Every extension links to these, whether or not it has kernels of its own.
_COMMON = re.compile(
    r"lib(torch(_(cpu|cuda\w*|python|nvshmem))?|c10(_cuda)?|magma|nccl|nv(rtc|JitLink|shmem_host)"
    r"|cu(da|dart|blas(Lt)?|dnn\w*|dss|fftw?|file|pti|rand|solver|sparse(Lt)?))\.so"
)


def loaded() -> list[str]:
    mappings = os.fsdecode(Path("/proc/self/maps").read_bytes())
    files = dict.fromkeys(re.findall(r"(?m) (/.*\.so[.\d]*)$", mappings))
    return [file for file in files if not _COMMON.match(Path(file).name)]


def file_at(address: int) -> str:
    info = (ctypes.c_char_p * 4)()  # Dl_info, whose first member is the file's name
    found = ctypes.CDLL(None).dladdr(ctypes.c_void_p(address), info)
    return os.fsdecode(info[0] or b"") if found else ""


def file_of_function(builtin: object) -> str:
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)
    return file_at(address_of(("PyCFunction_GetFunction", ctypes.pythonapi))(builtin))


def file_named(name: str) -> str:
    """`name` is as it was given to the loader."""
    if "/" in name or ".so" not in name:
        return name
    try:
        handle = ctypes.CDLL(name, os.RTLD_NOLOAD)._handle
    except OSError:
        return ""
    # The handle points to a link_map, whose second member is the file's name.
    return os.fsdecode(ctypes.cast(handle, ctypes.POINTER(ctypes.c_char_p))[1])


def _mapped(file: str) -> mmap.mmap:
    with Path(file).open("rb") as stream:
        return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)


def holds(file: str, text: str) -> bool:
    with _mapped(file) as data:
        return data.find(text.encode()) >= 0


def _section(file: str, name: bytes, most: int) -> bytes | None:
    """Up to `most` bytes of it; None if it is missing, or if the file is not 64-bit ELF."""
    with suppress(OSError, ValueError, IndexError, struct.error), _mapped(file) as data:
        if data[:5] != b"\x7fELF\2":
            return None
        table, size, count, names = struct.unpack_from("=Q10x3H", data, 0x28)
        # Of each section: where its name is, where it is, and its length.
        rows = [struct.unpack_from("=I20x2Q", data, table + i * size) for i in range(count)]
        for name_at, start, length in rows:
            at = rows[names][1] + name_at
            if data[at : at + len(name) + 1] == name + b"\0":
                return data[start : start + min(length, most)]
    return None


def dynamic_names(file: str) -> str:
    """The symbols that it imports and exports, and the libraries that it needs, between NULs."""
    return (_section(file, b".dynstr", 1 << 26) or b"").decode(errors="replace")


def _is_cuda_code(file: str) -> bool:
    return _section(file, b".nv_fatbin", 0) is not None or "\0cuLaunchKernel" in dynamic_names(file)


@cache
def has_device_code(file: str) -> bool:
    """In itself, or in a library of its own that it links to."""
    if ".so" not in file or _COMMON.match(Path(file).name):
        return False
    needed = re.findall(r"\0(lib[\w+.-]+\.so[.\d]*)(?=\0)", dynamic_names(file))
    own = [name for name in needed if not _COMMON.match(name)]
    return _is_cuda_code(file) or any(_is_cuda_code(file_named(name)) for name in own)
