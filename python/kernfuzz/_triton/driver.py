"""Triton's driver where PyTorch has no CUDA. It launches kernels on CPU tensors."""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
import triton
from triton.backends.compiler import GPUTarget

from .._emulator import api as emulator
from .._emulator.triton_ptx import compiling_to_ptx
from .._errors import TargetError
from .._patching import patched
from . import fake_cuda
from .memory import DeviceMemory

_FLOATS = {"fp16": "e", "fp32": "f", "f32": "f", "fp64": "d"}
_GPU = emulator.gpu()
_MAX_GRID = (1 << 31) - 1

# Those of the call in progress.
_memories: list[DeviceMemory] = []


def _scalar(kind: str, value: Any) -> bytes:
    """Converted as by Triton's own launcher."""
    if kind == "bf16":
        return _scalar("fp32", value)[2:]
    if kind in _FLOATS:
        try:
            return struct.pack(f"<{_FLOATS[kind]}", value)
        except OverflowError:
            return _scalar(kind, math.copysign(math.inf, value))
    if kind[0] in "iu" and kind[1:].isdigit():
        return (operator.index(value) % (1 << 64)).to_bytes(8, "little")
    raise TargetError(f"the emulator cannot pass an argument of type {kind}")


def _pointer(value: Any, name: str, memory: DeviceMemory) -> bytes:
    # triton.reinterpret() wraps a tensor.
    tensor = value if torch.is_tensor(value) else getattr(value, "base", None)
    if tensor is not None:
        return _scalar("u64", memory.address_of(tensor, name))
    return _scalar("u64", value.data_ptr() if hasattr(value, "data_ptr") else value or 0)


def _tensor_map(value: Any, address: int, layout: Mapping[str, Any]) -> bytes:
    from triton.backends.nvidia.driver import TMA_DTYPE_DEVICE_TO_HOST

    strides = [stride * layout["elem_size"] for stride in value.strides[:-1]]
    axes = value.shape[::-1], strides[::-1], layout["block_size"][::-1]
    element = TMA_DTYPE_DEVICE_TO_HOST[layout["elem_type"]]
    encoded = emulator.tensor_map(
        address, element, *axes, layout["swizzle"], value.padding == "nan"
    )
    if encoded is None:
        raise RuntimeError("Triton Error [CUDA]: Failed to create tensor map descriptor")
    return encoded


def _descriptor(value: Any, name: str, memory: DeviceMemory, layout: Any) -> list[bytes]:
    """With no TMA it has no `layout`, and is passed as its fields. They depend on the release."""
    from triton.backends.nvidia.driver import make_tensordesc_arg

    base = _pointer(value.base, name, memory)
    if layout is not None:
        fields = [*value.shape, *value.strides]
        base = _tensor_map(value, int.from_bytes(base, "little"), layout)
    else:
        parameters = make_tensordesc_arg.__code__.co_argcount
        fields = make_tensordesc_arg(value, *[None] * (parameters - 1))[1:]
    return [base, *(_scalar("i64", field) for field in fields)]


def _parameters(
    kind: Any, value: Any, name: str, memory: DeviceMemory, layouts: Iterator[Any]
) -> list[bytes]:
    """`layouts` has one for each descriptor, in order."""
    if isinstance(kind, tuple):
        members = [(k, v, f"{name}[{i}]") for i, (k, v) in enumerate(zip(kind, value))]
        return [p for member in members for p in _parameters(*member, memory, layouts)]
    if kind == "constexpr":
        return []
    if kind.startswith("tensordesc"):
        return _descriptor(value, name, memory, next(layouts, None))
    return [_pointer(value, name, memory) if kind.startswith("*") else _scalar(kind, value)]


class _Launcher:
    def __init__(self, source: Any, metadata: Any) -> None:
        self._signature = dict(source.signature)
        self._metadata = metadata

    def _scratch(self, blocks: int, memory: DeviceMemory) -> list[bytes]:
        """Every entry has two more pointers than its kernel: Triton's scratch, and a profiler's."""
        size, scratch = blocks * self._metadata.global_scratch_size, None
        if size > 0:
            allocate = triton.runtime._allocation._allocator.get()
            scratch = allocate(size, self._metadata.global_scratch_align, 0)
        return [_pointer(scratch, "scratch", memory), bytes(8)]

    def __call__(self, x: int, y: int, z: int, stream: int, ptx: bytes, *others: Any) -> None:
        grid, arguments = [operator.index(size) for size in (x, y, z)], others[4:]
        if max(map(abs, grid)) > _MAX_GRID:
            raise OverflowError(f"a grid of {grid} does not fit in 32 bits")
        if math.prod(grid) <= 0:
            return
        if not _memories:
            raise TargetError("it launches a kernel as it is imported; do that in the target")
        memory, metadata = _memories[-1], self._metadata
        grid[0] *= metadata.num_ctas
        layouts = iter(getattr(metadata, "tensordesc_meta", None) or ())
        with memory.launching():
            values = []
            for (name, kind), value in zip(self._signature.items(), arguments):
                values += _parameters(kind, value, name, memory, layouts)
            values += self._scratch(math.prod(grid), memory)
            memory.add_exposed()
            threads = metadata.num_warps * _GPU.warp_size
            unsigned = [size % (1 << 32) for size in grid]
            emulator.launch(ptx, metadata.name, unsigned, threads, metadata.shared, values)


class _Utils:
    def get_device_properties(self, device: Any) -> dict[str, int]:
        return {
            "max_shared_mem": _GPU.max_shared_bytes,
            "max_num_regs": _GPU.registers_per_multiprocessor,
            "multiprocessor_count": _GPU.multiprocessors,
            "warpSize": _GPU.warp_size,
            "sm_clock_rate": _GPU.clock_khz,
            "mem_clock_rate": _GPU.memory_clock_khz,
            "mem_bus_width": _GPU.memory_bus_bits,
        }

    def load_binary(self, name: str, ptx: bytes, shared: int, device: Any) -> tuple[Any, ...]:
        """A module, a function, and its registers, spills and most threads.

        With no module, a kernel that is collected does not look for a driver to unload it.
        Only ptxas knows the registers. Wrappers divide by them to size a persistent grid.
        """
        return None, ptx, 32, 0, _GPU.threads_per_block


class _Driver:
    launcher_cls = _Launcher
    utils = _Utils()

    def is_active(self) -> bool:
        return True

    def get_current_target(self) -> Any:
        return GPUTarget("cuda", 10 * _GPU.major + _GPU.minor, _GPU.warp_size)

    def get_device_capability(self, device: Any = None) -> tuple[int, int]:
        return _GPU.capability

    def get_current_device(self) -> int:
        return 0

    def set_current_device(self, device: Any) -> None:
        pass

    def get_current_stream(self, device: Any = None) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        return fake_cuda.DEVICE

    def get_device_interface(self) -> Any:
        return torch.cuda

    def get_benchmarker(self) -> Callable[..., list[float]]:
        def run_once(kernel: Callable[[], Any], quantiles: list[float], **_: Any) -> list[float]:
            kernel()
            return [1.0] * len(quantiles)

        return run_once


_DRIVER = _Driver()


@contextmanager
def emulated_gpu(memory: DeviceMemory | None) -> Iterator[None]:
    """With no `memory`, it answers questions and compiles, but launches nothing."""
    drivers = triton.runtime.driver
    _memories.extend(filter(None, [memory]))
    try:
        with patched(drivers, "_active", _DRIVER), compiling_to_ptx(), fake_cuda.pretending(memory):
            yield
    finally:
        _memories.clear()
