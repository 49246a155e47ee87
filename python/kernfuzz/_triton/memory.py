"""Which memory an emulated kernel may reach, and under what name."""

from __future__ import annotations

import ctypes
import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._buffer import NO_RESERVE, STORAGE, Array, extent
from .._call import Call
from .._emulator import api as emulator

# Around each copy. It costs only address space.
_GAP_BYTES = 1 << 26
# Reused from call to call, since new pages are slow.
_slots: list[Array] = []


def _bytes_at(address: int, size: int) -> Array:
    return np.frombuffer((ctypes.c_char * size).from_address(address), np.uint8)


def _slot(index: int, size: int) -> Array:
    if index == len(_slots) or _slots[index].size < size + 2 * _GAP_BYTES:
        pages = mmap.mmap(-1, 2 * size + 2 * _GAP_BYTES, mmap.MAP_PRIVATE | NO_RESERVE)
        _slots[index : index + 1] = [np.frombuffer(pages, np.uint8)]
    return _slots[index][_GAP_BYTES:]


@dataclass
class _Block:
    storage: Any  # held, so that its address is not given to another
    own: Array
    copy: Array  # where kernels find it; `own` itself if it has not been copied


class DeviceMemory:
    """The inputs stay between the harness's guards. Other tensors are copied out of the heap for
    each launch: there an overrun might land in a neighbour, in one run and not in the next.
    """

    def __init__(self, call: Call, emulation: emulator.Emulation) -> None:
        self._poison = emulation.poison
        self._inputs = []
        self._blocks: dict[tuple[int, int], _Block] = {}
        self._exposed: dict[int, Any] = {}
        self._launched: dict[tuple[int, int], _Block] = {}
        for name, buffer in call.inputs.items():
            element, start = STORAGE[buffer.dtype].itemsize, buffer.memory.ctypes.data
            if size := extent(buffer.shape, buffer.strides) * element:
                self._inputs.append(range(start, start + buffer.memory.size))
                first = start + buffer.offset * element
                role = emulator.input_role(name in call.in_place.values())
                emulator.add_memory(first, size, name, element, role)

    def poison(self, tensor: Any) -> None:
        storage = tensor.untyped_storage()
        if storage.data_ptr() != 0:
            _bytes_at(storage.data_ptr(), storage.nbytes() & ~1).view(np.uint16)[:] = self._poison

    def expose(self, tensor: Any) -> None:
        """Its address has been taken, so any later kernel may be given that as a number."""
        self._exposed[tensor.untyped_storage().data_ptr()] = tensor

    def address_of(self, tensor: Any, name: str) -> int:
        """Kernels may reach the whole of its storage, as they may a packed QKV from its Q."""
        storage = tensor.untyped_storage()
        start, size = key = storage.data_ptr(), storage.nbytes()
        if size == 0 or any(start in pages for pages in self._inputs):
            return int(tensor.data_ptr())
        if key not in self._launched:
            self._launched[key] = self._brought_up_to_date(storage, name, tensor.element_size())
        return int(self._launched[key].copy.ctypes.data + tensor.data_ptr() - start)

    def _brought_up_to_date(self, storage: Any, name: str, element_bytes: int) -> _Block:
        start, size = key = storage.data_ptr(), storage.nbytes()
        own, block = _bytes_at(start, size), self._blocks.get(key)
        if start in self._exposed:
            block = _Block(storage, own, own)
        elif block is None:
            # Triton has compiled for the tensor's own alignment.
            skew = start % 64
            copy = _slot(len(self._blocks), skew + size)[skew : skew + size]
            block = self._blocks[key] = _Block(storage, own, copy)
        elif np.array_equal(own, block.copy):
            return block  # Adding it again would lose track of uninitialised data in it.
        block.copy[:] = own
        emulator.add_memory(block.copy.ctypes.data, size, name, element_bytes, emulator.UNKNOWN)
        return block

    def add_exposed(self) -> None:
        for tensor in self._exposed.values():
            self.address_of(tensor, f"a tensor of shape {list(tensor.shape)}")

    @contextmanager
    def launching(self) -> Iterator[None]:
        try:
            yield
        finally:
            for block in self._launched.values():
                block.own[:] = block.copy
            self._launched = {}
