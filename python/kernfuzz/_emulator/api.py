"""The emulated device, through the C interface in emulator/api.h."""

from __future__ import annotations

import ctypes
import json
import platform
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from .._errors import TargetError
from .._program import get_prefix

ARCH_VARIABLE = "KERNFUZZ_EMULATOR_ARCH"

# What memory holds: KFEMU_INPUT and KFEMU_UNKNOWN.
INPUT, UNKNOWN = 0, 3

_MAP_BYTES, _MAP_ALIGNMENT = 128, 64
_Heartbeat = ctypes.CFUNCTYPE(None)
_Dim3 = ctypes.c_uint32 * 3


class DeviceStopped(RuntimeError):
    """A kernel had a fault, or needs something unsupported. The report says which."""


class Options(ctypes.Structure):
    """kfemu_options."""

    _fields_ = (
        ("poison", ctypes.c_uint16),
        ("fuse", ctypes.c_int32),
        ("warp_budget", ctypes.c_uint64),
        ("scope", ctypes.c_char_p),
        ("counters", ctypes.c_void_p),
        ("counter_count", ctypes.c_size_t),
        ("heartbeat", _Heartbeat),
    )


@dataclass(frozen=True)
class Gpu:
    """What kfemu_describe_device gives."""

    arch: str  # "sm_90"
    target: str  # "sm_90a", for compilers
    name: str
    major: int
    minor: int
    warp_size: int
    multiprocessors: int
    threads_per_block: int
    threads_per_multiprocessor: int
    registers_per_multiprocessor: int
    default_shared_bytes: int
    max_shared_bytes: int
    shared_bytes_per_multiprocessor: int
    memory_bytes: int
    l2_cache_bytes: int
    clock_khz: int
    memory_clock_khz: int
    memory_bus_bits: int

    @property
    def capability(self) -> tuple[int, int]:
        return self.major, self.minor


def folder() -> Path:
    """Of the emulator, and of the stand-ins for NVIDIA's libraries."""
    return get_prefix() / "lib/kernfuzz/emulator"


@cache
def library() -> ctypes.CDLL:
    # An illegal instruction in the executor would be taken for the kernel's crash.
    if platform.machine() == "x86_64":
        flags = set(Path("/proc/cpuinfo").read_text().split())
        if missing := sorted({"avx2", "bmi2", "f16c", "fma"} - flags):
            raise TargetError(f"the emulator needs a CPU with {' and '.join(missing).upper()}")
    try:
        loaded = ctypes.CDLL(str(folder() / "libkernfuzz-emulator.so"))
    except OSError as error:
        raise TargetError(f"the emulator does not load: {error}") from None
    pointer, text, number = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int
    loaded.kfemu_add_memory.argtypes = [pointer, ctypes.c_size_t, text, number, number]
    loaded.kfemu_name_memory.argtypes = [pointer, text, number]
    loaded.kfemu_note_output.argtypes = [pointer, ctypes.c_size_t, text]
    loaded.kfemu_note_host_write.argtypes = [pointer, ctypes.c_size_t, number]
    loaded.kfemu_launch.argtypes = [number, text, _Dim3, _Dim3, ctypes.c_uint32, pointer]
    loaded.kfemu_end.restype = loaded.kfemu_describe_device.restype = text
    return loaded


@cache
def gpu() -> Gpu:
    """A process has one for good, since libraries remember what they were told."""
    return Gpu(**json.loads(library().kfemu_describe_device()))


@cache
def _module(ptx: bytes) -> int:
    module = int(library().kfemu_load(ptx))
    if module < 0:
        raise DeviceStopped("the emulator cannot load the kernel")
    return module


def report() -> dict[str, Any]:
    """Of all since the last call began."""
    return dict(json.loads(library().kfemu_end().decode(errors="replace")))


class Journal:
    """What has gone wrong on the device, in a file that a forked process shares with its parent."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        library().kfemu_keep_journal(self._file.fileno())

    def clear(self) -> None:
        self._file.seek(0)
        self._file.truncate()

    def read(self) -> dict[str, Any]:
        """As a report with only the faults, races and what is unsupported."""
        self._file.seek(0)
        entries = [json.loads(line) for line in self._file.read().splitlines()]
        merged = {key: e[key] for e in entries for key in ("fault", "unsupported") if key in e}
        races = [race for entry in entries for race in entry.get("races", [])]
        return {**merged, "races": races} if races else merged


@dataclass
class Emulation:
    """The settings of one call, and then the report of `kfemu_end`."""

    poison: int
    fuse: bool = True
    warp_budget: int = 100_000_000
    heartbeat: Callable[[], None] = lambda: None
    report: dict[str, Any] | None = None

    @contextmanager
    def session(self, scope: str) -> Iterator[None]:
        options = Options(self.poison, self.fuse, self.warp_budget)
        options.scope, options.heartbeat = scope.encode(), _Heartbeat(self.heartbeat)
        library().kfemu_begin(ctypes.byref(options))
        try:
            yield
        finally:
            self.report = report()


def raise_if_stopped(report: dict[str, Any]) -> None:
    """For callers with no harness to read the report."""
    if "unsupported" in report:
        raise TargetError(report["unsupported"])
    if fault := report.get("fault") or next(iter(report.get("races", [])), None):
        place = f" at {fault['file']}:{fault['line']}" if fault.get("file") else ""
        raise DeviceStopped(f"{fault['kind']}{place}: {fault['message']}")


def add_memory(address: int, size: int, name: str, element_bytes: int, role: int) -> None:
    library().kfemu_add_memory(address, size, name.encode(), element_bytes, role)


def name_memory(address: int, name: str, element_bytes: int) -> None:
    library().kfemu_name_memory(address, name.encode(), element_bytes)


def input_role(is_overwritten: bool) -> int:
    """An input that takes a result in place is watched for uninitialised data, as outputs are."""
    return UNKNOWN if is_overwritten else INPUT


def note_output(address: int, size: int, name: str) -> None:
    library().kfemu_note_output(address, size, name.encode())


def note_host_write(address: int, size: int, element_bytes: int) -> None:
    library().kfemu_note_host_write(address, size, element_bytes)


def note_on_host(name: str) -> None:
    library().kfemu_note_on_host(name.encode())


def note_unsupported(what: str) -> None:
    library().kfemu_note_unsupported(what.encode())


def withdraw_device() -> bool:
    """False if it is too late, since something has already found the device."""
    return bool(library().kfemu_withdraw_device())


def count_modules(shared_library: Path, arch: int) -> tuple[int, int]:
    """How many a loaded library has registered, and how many have PTX for `arch` (0 for any)."""
    with_ptx = ctypes.c_int()
    count = library().kfemu_count_modules(bytes(shared_library), arch, ctypes.byref(with_ptx))
    return count, with_ptx.value


def tensor_map(
    address: int,
    element: int,
    sizes: Sequence[int],
    stride_bytes: Sequence[int],
    box: Sequence[int],
    swizzle: int,
    fills_with_nan: bool,
) -> bytes | None:
    """As cuTensorMapEncodeTiled, whose innermost axis comes first. None if it refuses."""
    room = ctypes.create_string_buffer(_MAP_BYTES + _MAP_ALIGNMENT)
    result = ctypes.addressof(room) + -ctypes.addressof(room) % _MAP_ALIGNMENT
    wide, narrow = ctypes.c_uint64 * len(sizes), ctypes.c_uint32 * len(sizes)
    axes = wide(*sizes), wide(*stride_bytes), narrow(*box), narrow(*[1] * len(sizes))
    tensor = element, len(sizes), ctypes.c_void_p(address)
    error = library().cuTensorMapEncodeTiled(
        ctypes.c_void_p(result), *tensor, *axes, 0, swizzle, 0, fills_with_nan
    )
    return None if error else ctypes.string_at(result, _MAP_BYTES)


def launch(
    ptx: bytes, name: str, grid: Sequence[int], threads: int, shared: int, values: Sequence[bytes]
) -> None:
    """`values` has the bytes of each of the kernel's parameters."""
    buffers = [ctypes.create_string_buffer(value, max(len(value), 8)) for value in values]
    pointers = (ctypes.c_void_p * len(buffers))(*map(ctypes.addressof, buffers))
    shape = _Dim3(*grid), _Dim3(threads, 1, 1)
    if library().kfemu_launch(_module(ptx), name.encode(), *shape, shared, pointers) != 0:
        raise DeviceStopped(f"the device stopped in {name}")
