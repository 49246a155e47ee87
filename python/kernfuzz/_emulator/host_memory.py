"""The emulated device has the host's addresses, so a CPU tensor can share a CUDA one's memory."""

from __future__ import annotations

import ctypes
from typing import Any

import torch


def span_of(tensor: Any) -> tuple[int, int]:
    """The address of its first element, and the bytes from there to the end of its last."""
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride()))
    return tensor.data_ptr(), (last + 1) * tensor.element_size() if tensor.numel() else 0


def host_view(tensor: Any) -> Any:
    """It is valid for as long as `tensor` is."""
    address, size = span_of(tensor)
    if size == 0:
        return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="cpu")
    elements = torch.frombuffer((ctypes.c_char * size).from_address(address), dtype=tensor.dtype)
    view = elements.as_strided(tensor.shape, tensor.stride())
    if tensor.is_conj():
        view = view.conj()
    return view._neg_view() if tensor.is_neg() else view
