"""For a test of a NumPy function. One of a JAX function uses some of these too."""

import contextlib
import importlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np


# == numpy.dtype_named
def dtype_named(name: str) -> Any:
    is_small = name.startswith(("bfloat", "float8", "float4"))
    return getattr(importlib.import_module("ml_dtypes"), name) if is_small else np.dtype(name)


# == numpy.make_input
def make_input(
    values: Any, dtype: str, shape: Any, order: Any = None, strides: Any = None, offset: int = 0
) -> Any:
    """`order` permutes it into the function's layout. With `strides`, its gaps hold NaN."""
    array = (
        np.array(values)
        .astype(dtype_named(dtype))
        .reshape(shape)
        .transpose(order or range(len(shape)))
    )
    if strides is None:
        return array.copy()
    size = offset + 1 + sum((n - 1) * step for n, step in zip(array.shape, strides))
    memory = np.empty(size, array.dtype)
    if "float" in dtype and size < 1 << 26:
        memory.fill(np.nan)
    steps = [step * array.itemsize for step in strides]
    strided = np.ndarray(
        array.shape, array.dtype, memory.view("u1"), offset * array.itemsize, steps
    )
    strided[...] = array
    return strided


# == numpy.view_of
def view_of(array: Any, shape: list[int], strides: list[int]) -> Any:
    bits, steps = array.view(f"u{array.itemsize}"), [step * array.itemsize for step in strides]
    return np.lib.stride_tricks.as_strided(bits, shape, steps).view(array.dtype)


# == numpy.poisoned_memory
@contextlib.contextmanager
def poisoned_memory() -> Iterator[None]:
    """`np.empty` gives NaNs, so a result that is never written shows every time."""

    def poisoning(allocate: Any) -> Any:
        def poisoned(*args: Any, **kwargs: Any) -> Any:
            array = allocate(*args, **kwargs)
            if "float" in array.dtype.name:
                array.fill(np.nan)
            return array

        return poisoned

    with mock.patch.multiple(np, empty=poisoning(np.empty), empty_like=poisoning(np.empty_like)):
        yield


# == numpy.values_of
def values_of(array: Any, dtype: str = "float64", order: Any = None) -> list[float]:
    """Rounded to `dtype`. `order` permutes it from the function's layout."""
    array = np.asarray(array).astype(dtype_named(dtype)).astype(float)
    values: list[float] = (array.transpose(order) if order else array).ravel().tolist()
    return values


# == numpy.code_values
def bytes_of(array: Any) -> list[int]:
    return list(np.asarray(array).tobytes())
