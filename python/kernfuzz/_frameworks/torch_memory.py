"""PyTorch's view of the harness's memory, and poison for its own."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

import numpy as np
import torch

from .._buffer import STORAGE, UNWRITTEN, Array, Buffer, encode, extent
from .._codes import is_stored_as_bits
from .._errors import TargetError

DTYPES = {
    "fp32": torch.float32,
    "fp16": torch.float16,
    "bf16": torch.bfloat16,
    "bool": torch.bool,
    "int32": torch.int32,
    "int8": torch.int8,
    "fp8_e4m3": torch.float8_e4m3fn,
    "fp8_e5m2": torch.float8_e5m2,
}

_FILL_FLAG_SYMBOL = "FLAGS_caffe2_cpu_allocator_do_junk_fill"
# What c10's allocator fills memory with. The upper half is a NaN in FP16 and BF16 too.
_CPU_FILL = 0x7FEDBEEF
_CPU_POISON = {
    torch.float32: _CPU_FILL,
    torch.float16: _CPU_FILL >> 16,
    torch.bfloat16: _CPU_FILL >> 16,
}
_CPU_POISON_BYTES = {
    name: _CPU_POISON[DTYPES[name]].to_bytes(STORAGE[name].itemsize, sys.byteorder)
    for name in ("fp32", "fp16", "bf16")
}
# What our allocator fills a GPU's memory with. A NaN that a GPU computes has every low bit set.
_GPU_POISON = {
    torch.float32: UNWRITTEN * 0x10001,
    torch.float16: UNWRITTEN,
    torch.bfloat16: UNWRITTEN,
}
# Above this a tensor's gaps are untouched pages, which are not worth moving to a GPU.
_MAX_COPIED_BYTES = 1 << 27


def _view(memory: Any, buffer: Buffer, offset: int) -> Any:
    """Its storage ends where it does, as that of a tensor made by PyTorch would."""
    size = (offset + extent(buffer.shape, buffer.strides)) * STORAGE[buffer.dtype].itemsize
    storage = torch.from_dlpack(memory[:size]).view(DTYPES[buffer.dtype])
    return storage.as_strided(buffer.shape, buffer.strides, offset).detach()


def shared_view(buffer: Buffer, ends_at_guard: bool) -> Any:
    """A tensor in the harness's memory, with its strides, alignment and poisoned gaps."""
    dtype, shape, strides, offset, memory = buffer
    if 0 in shape:
        return torch.empty(shape, dtype=DTYPES[dtype])
    skipped = 0
    # What lies before a tensor that was moved up to a guard page is no offset of its own.
    if ends_at_guard:
        skipped, offset = offset * STORAGE[dtype].itemsize, 0
    count = offset + extent(shape, strides)
    storage = torch.frombuffer(memory, dtype=DTYPES[dtype], count=count, offset=skipped)
    return storage.as_strided_(shape, strides, offset)


class DeviceInput:
    """A copy of a `shared_view` on a GPU. If `exact`, its allocation ends at its last element."""

    def __init__(
        self, buffer: Buffer, device: str, ends_at_guard: bool, exact: bool = False
    ) -> None:
        self._pair = None
        if 0 in buffer.shape:
            self.tensor = torch.empty(buffer.shape, dtype=DTYPES[buffer.dtype], device=device)
            return
        skipped = buffer.offset if ends_at_guard else 0
        offset = buffer.offset - skipped
        memory = torch.from_numpy(buffer.memory[skipped * STORAGE[buffer.dtype].itemsize :])
        if exact:
            count = offset + extent(buffer.shape, buffer.strides)
            memory = memory[: count * STORAGE[buffer.dtype].itemsize]
        copy = torch.empty_like(memory, device=device)
        self.tensor = _view(copy, buffer, offset)
        if buffer.memory.size > _MAX_COPIED_BYTES:
            stored = [size if step else 1 for size, step in zip(buffer.shape, buffer.strides)]
            elements = buffer._replace(shape=tuple(stored))
            memory, copy = _view(memory, elements, offset), _view(copy, elements, offset)
        copy.copy_(memory)
        self._pair = memory, copy

    def copy_back(self) -> None:
        """So that the harness sees what was written to an input, or beside it."""
        if self._pair is not None:
            self._pair[0].copy_(self._pair[1])


def copied_whole(value: Any) -> Any:
    """On the CPU. Unlike `cpu()` it runs no kernel, which could read what was never written."""
    if type(value) is not torch.Tensor or value.layout is not torch.strided:
        return value
    storage = value.untyped_storage().cpu()
    copy = torch.empty(0, dtype=value.dtype)
    return copy.set_(storage, value.storage_offset(), value.shape, value.stride())


@contextmanager
def _switched_on(flag: ctypes.c_bool) -> Iterator[None]:
    earlier, flag.value = flag.value, True
    try:
        yield
    finally:
        flag.value = earlier


@cache
def _fill_flag() -> ctypes.c_bool | None:
    """The switch that makes c10's allocator fill new memory. None unless it is seen to work."""
    try:
        # A symbol is looked up in a library's dependencies too, and libc10 is one.
        flag = ctypes.c_bool.in_dll(ctypes.CDLL(torch._C.__file__), _FILL_FLAG_SYMBOL)
    except (OSError, ValueError):
        return None
    expected = _CPU_POISON_BYTES["fp32"] * 16
    with _switched_on(flag):
        probe = torch.UntypedStorage(len(expected), device="cpu")
    return flag if ctypes.string_at(probe.data_ptr(), len(expected)) == expected else None


def poisoned_cpu_allocations() -> AbstractContextManager[None]:
    """`torch.empty` gives NaNs, in Python, in extensions and in compiled code alike."""
    flag = _fill_flag()
    if flag is None:
        raise TargetError(
            f"the CPU allocator of PyTorch {torch.__version__} cannot be made to poison new "
            "memory, so a result that is never written could pass; use another build of PyTorch"
        )
    return _switched_on(flag)


def _is_plain(tensor: Any, dtype: str) -> bool:
    """Whether it is small, and its memory is just its elements, in order and in this dtype."""
    return bool(
        type(tensor) is torch.Tensor
        and tensor.dtype is DTYPES[dtype]
        and tensor.is_cpu
        and tensor.layout is torch.strided
        and tensor.is_contiguous()
        and not tensor.is_neg()
        and tensor.data_ptr()
        and tensor.nbytes < 1 << 16
    )


def _codes_of(tensor: Any, dtype: str) -> Array:
    """In so few bits, the allocator's poison may just as well be a result."""
    if is_stored_as_bits("a result", str(tensor.dtype), dtype):
        return np.array(tensor.view(torch.uint8).numpy())
    return np.array(
        encode((tensor.float() if tensor.is_floating_point() else tensor).numpy(), dtype)
    )


def to_storage(tensor: Any, dtype: str) -> Array:
    """A copy, in which the allocator's poison has become the harness's, which means unwritten."""
    if dtype not in _CPU_POISON_BYTES:
        return _codes_of(tensor.detach().cpu(), dtype)
    if _is_plain(tensor, dtype):
        data = ctypes.string_at(tensor.data_ptr(), tensor.nbytes)
        if _CPU_POISON_BYTES[dtype] not in data:
            return np.ndarray(tensor.shape, STORAGE[dtype], data)
    fill = (_GPU_POISON if tensor.is_cuda else _CPU_POISON).get(tensor.dtype)
    tensor = tensor.detach().cpu()
    poisoned = None
    if fill is not None:
        poisoned = (
            tensor.view(torch.int32 if tensor.element_size() == 4 else torch.int16).numpy() == fill
        )
    bits, unwritten = (
        (torch.int32, UNWRITTEN * 0x10001) if dtype == "fp32" else (torch.int16, UNWRITTEN)
    )
    array = np.array(tensor.to(DTYPES[dtype]).view(bits).numpy())
    if poisoned is not None:
        array[poisoned] = unwritten
    return array.view(STORAGE[dtype])
