"""CUDA tensors on the emulated device, whose addresses are the host's."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import torch

from .._buffer import STORAGE, Buffer, extent
from .._emulator import api
from .._emulator.host_memory import host_view, span_of
from .torch_memory import DTYPES


def device_view(name: str, buffer: Buffer, ends_at_guard: bool, is_overwritten: bool) -> Any:
    """As `shared_view`, on the device. Kernels may reach all its storage, as PyTorch's own do."""
    dtype, shape, strides, offset, memory = buffer
    if 0 in shape:
        return torch.empty(shape, dtype=DTYPES[dtype], device="cuda")
    element = STORAGE[dtype].itemsize
    skipped, offset = (offset, 0) if ends_at_guard else (0, offset)
    start = memory.ctypes.data + skipped * element
    size = (offset + extent(shape, strides)) * element
    api.add_memory(start, size, name, element, api.input_role(is_overwritten))
    interface = {"shape": (size,), "typestr": "|u1", "data": (start, False), "version": 2}
    storage = torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device="cuda")
    tensor = torch.empty(0, dtype=DTYPES[dtype], device="cuda")
    return tensor.set_(storage.untyped_storage(), offset, shape, strides)


def result_on_host(name: str, value: Any) -> Any:
    """It launches no kernel. The result is valid for as long as `value` is."""
    if not (torch.is_tensor(value) and value.is_cuda):
        return value
    if type(value) is not torch.Tensor or value.layout is not torch.strided:
        return value.cpu()
    api.note_output(*span_of(value), name)
    return host_view(value)
