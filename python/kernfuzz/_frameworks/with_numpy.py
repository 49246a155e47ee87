"""NumPy: forward only. The function gets views of the harness's memory."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._buffer import STORAGE, UNWRITTEN, Array, Buffer, encode
from .._call import Call, Results
from .._codes import LIBRARY_NAMES, is_stored_as_bits


def versions() -> dict[str, str]:
    return {"numpy": np.__version__}


def gpu_name() -> str | None:
    return None


def gpu_works() -> bool:
    return False


def as_array(buffer: Buffer) -> Array:
    if name := {"bf16": "bfloat16", **LIBRARY_NAMES}.get(buffer.dtype):
        return buffer.array().view(getattr(importlib.import_module("ml_dtypes"), name))
    return buffer.array()


def collect(call: Call, returned: dict[str, Any]) -> Results:
    """Copies, since a result may be a view of an input."""
    results = Results()
    for name, value in returned.items():
        array = np.array(value)
        if name not in call.outputs:
            results.extras[name] = encode(array, "fp32")
        elif call.outputs[name].dtype == "bf16" and array.dtype.name == "bfloat16":
            results.outputs[name] = array.view(STORAGE["bf16"])
        elif is_stored_as_bits(name, array.dtype.name, call.outputs[name].dtype):
            results.outputs[name] = array.view(np.uint8)
        else:
            results.outputs[name] = encode(array, call.outputs[name].dtype)
    return results


def _poisoning(allocate: Callable[..., Array]) -> Callable[..., Array]:
    def allocate_poisoned(*arguments: Any, **keywords: Any) -> Array:
        array = allocate(*arguments, **keywords)
        if array.dtype.kind == "f" or array.dtype.name == "bfloat16":
            bits = int.from_bytes(UNWRITTEN.to_bytes(2, "little") * (array.itemsize // 2), "little")
            array[...] = np.nan
            if array.itemsize <= 4:
                array.view(f"u{array.itemsize}")[...] = bits
        return array

    return allocate_poisoned


@contextmanager
def _poisoned_memory() -> Iterator[None]:
    # Numba knows these functions by identity.
    names = [] if "numba" in sys.modules else ["empty", "empty_like"]
    originals = {name: getattr(np, name) for name in names}
    for name, original in originals.items():
        setattr(np, name, _poisoning(original))
    try:
        yield
    finally:
        for name, original in originals.items():
            setattr(np, name, original)


def _place_of(result: Any) -> tuple[int, Any, tuple[int, ...]]:
    array = np.asarray(result)
    return array.ctypes.data, array.dtype, array.strides


def run(call: Call, device: str) -> Results:
    arrays = {name: as_array(buffer) for name, buffer in call.inputs.items()}
    with _poisoned_memory(), call.timed():
        returned = call.invoke(arrays)
    if call.in_place:
        call.check_in_place(returned, arrays, _place_of)
    return collect(call, returned)
