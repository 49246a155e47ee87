"""The emulated device, through emulator/api.h."""

import ctypes
import functools
import json
import os
import sys
from pathlib import Path

import numpy as np
from ptx import HEADER, SCRATCH_BYTES, aligned

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("KERNFUZZ_BUILD_DIR", ROOT / "build/release"))
FOLDER = BUILD / "lib/kernfuzz/emulator"
INPUT, OUTPUT, SCRATCH, UNKNOWN = range(4)

sys.path.insert(0, str(ROOT / "python"))
from kernfuzz._emulator.api import Options  # noqa: E402


@functools.cache
def library():
    loaded = ctypes.CDLL(str(FOLDER / "libkernfuzz-emulator.so"))
    loaded.kfemu_end.restype = ctypes.c_char_p
    return loaded


def begin(arch="sm_80", **options):
    assert library().kfemu_select_device(arch.encode())
    defaults = {"poison": 0x7FD3, "fuse": 1, "warp_budget": 1_000_000, "scope": b""}
    library().kfemu_begin(ctypes.byref(Options(**defaults | options)))


def add_memory(name, array, role):
    first, size = ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes)
    library().kfemu_add_memory(first, size, name.encode(), array.itemsize, role)


def end():
    return json.loads(library().kfemu_end())


def run(ptx, memory, grid=1, block=32, shared=0, kernel="k", **options):
    """Launches a kernel on pointers to `memory`, {name: (array, role)}, and returns the report."""
    begin(**options)
    for name, (array, role) in memory.items():
        add_memory(name, array, role)
    pointers = [ctypes.c_uint64(array.ctypes.data) for array, _ in memory.values()]
    arguments = (ctypes.c_void_p * len(pointers))(*map(ctypes.addressof, pointers))
    shapes = [(ctypes.c_uint32 * 3)(*[*np.atleast_1d(dim), 1, 1][:3]) for dim in (grid, block)]
    module = library().kfemu_load(ptx if isinstance(ptx, bytes) else ptx.encode())
    if module >= 0:
        library().kfemu_launch(module, kernel.encode(), *shapes, shared, arguments)
    return end()


def run_form(form, operands, block=None, module="", **options):
    """Returns a row of results for each row of operands, and the report."""
    rows, block = len(operands), block or form.block
    scratch = aligned(
        np.zeros(rows // block * SCRATCH_BYTES + 128 * bool(form.tensor_map), np.uint8)
    )
    if form.tensor_map:
        begin(**options)
        assert form.tensor_map.encode(library(), scratch.ctypes.data, scratch[-128:]) == 0
    results = aligned(np.zeros((rows, len(form.outputs.split())), np.uint64))
    memory = {
        "in": (aligned(operands, np.uint64), INPUT),
        "out": (results, INPUT),
        "scratch": (scratch, INPUT),
    }
    text = HEADER + module + form.kernel("k")
    return results, run(text, memory, rows // block, block, **options)
