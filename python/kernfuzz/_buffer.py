"""Tensors as the harness lays them out."""

from __future__ import annotations

import math
import mmap
from collections.abc import Sequence
from operator import mul
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _codes

Array = NDArray[Any]

# NumPy has no BF16, FP8 or FP4, so their elements are held as their bits.
STORAGE: dict[str, np.dtype[Any]] = {
    "fp32": np.dtype(np.float32),
    "fp16": np.dtype(np.float16),
    "bf16": np.dtype(np.uint16),
    "bool": np.dtype(np.bool_),
    "int32": np.dtype(np.int32),
    "int8": np.dtype(np.int8),
    **dict.fromkeys(_codes.LIBRARY_NAMES, np.dtype(np.uint8)),
}

# NaNs in each float type. The harness reports a result with the first's bits as never written.
UNWRITTEN = 0x7FE5
GAP_POISON = 0x7FD3

NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000)


def contiguous_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(max(size, 1) for size in shape[dim + 1 :]) for dim in range(len(shape)))


def extent(shape: Sequence[int], strides: Sequence[int]) -> int:
    """Elements from the first to just past the last."""
    return 0 if 0 in shape else 1 + sum(map(mul, shape, strides)) - sum(strides)


class Buffer(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements, as is the offset
    offset: int
    memory: Array  # bytes: the tensor, and the poison around and between its elements

    def array(self) -> Array:
        dtype, shape = STORAGE[self.dtype], _codes.stored_shape(self.dtype, self.shape)
        if 0 in shape:
            return np.empty(shape, dtype)
        steps = self.strides if shape == self.shape else contiguous_strides(shape)
        strides = [step * dtype.itemsize for step in steps]
        return np.ndarray(shape, dtype, self.memory, self.offset * dtype.itemsize, strides)

    def is_contiguous(self) -> bool:
        usual = contiguous_strides(self.shape)
        return all(n == 1 or a == b for n, a, b in zip(self.shape, self.strides, usual))

    def permuted(self, order: Sequence[int]) -> Buffer:
        shape = tuple(self.shape[dim] for dim in order)
        return self._replace(shape=shape, strides=tuple(self.strides[dim] for dim in order))

    def with_rank(self, rank: int) -> Buffer:
        """With leading dimensions of size 1."""
        added = rank - len(self.shape)
        step = max(extent(self.shape, self.strides), 1)
        return self._replace(
            shape=(1,) * added + self.shape, strides=(step,) * added + self.strides
        )


def encode(values: Array, dtype: str) -> Array:
    """Numbers as the storage of `dtype`, rounded to the nearest."""
    if dtype in _codes.LIBRARY_NAMES:
        return _codes.encode(values, dtype)
    if dtype == "int8" and values.dtype.kind == "f":
        values = np.rint(values)
    with np.errstate(over="ignore", invalid="ignore"):
        if dtype != "bf16":
            return values.astype(STORAGE[dtype], copy=False)
        floats = values.astype(np.float32)
    bits = floats.view(np.uint32)
    rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return np.where(np.isnan(floats), (bits >> 16) | 0x40, rounded).astype(np.uint16)


def decode(stored: Array, dtype: str) -> Array:
    """The storage of `dtype` as FP32."""
    if dtype in _codes.LIBRARY_NAMES:
        return _codes.decode(stored, dtype)
    if dtype == "bf16":
        return (stored.astype(np.uint32) << 16).view(np.float32)
    return stored.astype(np.float32)
