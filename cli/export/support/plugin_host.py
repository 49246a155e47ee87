"""For a test that calls a plugin."""

import ctypes
import functools
import itertools
import math
import os
import signal
import struct
from collections.abc import Callable
from typing import Any

# An exported test has its own definitions of these.
TARGET = ""
TIMEOUT_SECONDS = 0
load_library: Callable[..., ctypes.CDLL] = ctypes.CDLL
INT8 = DEVICE = (0, 0)
CODES: dict[tuple[int, int], list[float]] = {}
allocate: Any = None
read_memory: Any = None

# == plugin_host
# From here to the tests: the host's side of the C interface in kernfuzz/abi.h.
POINTER, TEXT, SIZE = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_size_t
CALLBACKS = {
    "input": ctypes.CFUNCTYPE(POINTER, POINTER, TEXT),
    "output": ctypes.CFUNCTYPE(POINTER, POINTER, TEXT),
    "number": ctypes.CFUNCTYPE(ctypes.c_double, POINTER, TEXT),
    "text": ctypes.CFUNCTYPE(POINTER, POINTER, TEXT),
    "scratch": ctypes.CFUNCTYPE(POINTER, POINTER, SIZE),
    "report": ctypes.CFUNCTYPE(None, POINTER, TEXT, POINTER),
    "explain": ctypes.CFUNCTYPE(None, POINTER, TEXT),
}
# By DLPack's code and bits: the format that struct packs it in. BF16 is the top half of FP32.
FP32, FP16, BF16, BOOL, INT32 = (2, 32), (2, 16), (4, 16), (6, 8), (0, 32)
FORMATS = {FP32: "f", FP16: "e", BF16: "f", BOOL: "?", INT32: "i", INT8: "b"}


def packed(dtype: tuple[int, int], value: float) -> bytes:
    if dtype in CODES:
        return bytes([0x7F if math.isnan(value) else CODES[dtype].index(value)])
    return struct.pack(FORMATS[dtype], int(value) if dtype == INT8 else value)[-dtype[1] // 8 :]


class Refusal(Exception):
    """The kernel rejected its input."""


class Target(ctypes.Structure):
    _fields_ = (
        ("size", SIZE),
        ("name", TEXT),
        ("declaration", TEXT),
        ("run", ctypes.CFUNCTYPE(ctypes.c_int, POINTER, POINTER)),
        ("state", POINTER),
    )


class Call(ctypes.Structure):
    _fields_ = (
        ("size", SIZE),
        ("device", ctypes.c_int * 2),
        ("stream", POINTER),
        *CALLBACKS.items(),
        ("host", POINTER),
    )


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", POINTER),
        ("device", ctypes.c_int * 2),
        ("ndim", ctypes.c_int),
        ("dtype", ctypes.c_uint8 * 2),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )

    def addresses(self) -> list[int]:
        shape = [self.shape[dim] for dim in range(self.ndim)]
        strides = self.strides[: self.ndim] if self.strides else contiguous(shape)
        steps = [[i * stride for i in range(n)] for n, stride in zip(shape, strides)]
        first = (self.data or 0) + self.byte_offset
        return [first + sum(index) * self.dtype[1] // 8 for index in itertools.product(*steps)]

    def values(self) -> list[float]:
        bits = self.dtype[1]
        items = [read_memory(at, -(-bits // 8)) for at in self.addresses()]
        if table := CODES.get(tuple(self.dtype)):  # the first of two in a byte has its low bits
            return [table[(item[0] >> i * bits % 8) % len(table)] for i, item in enumerate(items)]
        code = FORMATS[tuple(self.dtype)]
        return [struct.unpack(code, item.rjust(struct.calcsize(code), b"\0"))[0] for item in items]


def contiguous(shape: list[int]) -> list[int]:
    return [math.prod(max(n, 1) for n in shape[dim + 1 :]) for dim in range(len(shape))]


class Buffer:
    """A tensor in poisoned memory. The kernel fills one with no values."""

    def __init__(
        self,
        dtype: tuple[int, int],
        shape: list[int],
        values: Any = None,
        strides: Any = None,
        offset: int = 0,
    ) -> None:
        self.dtype, self.shape, self.values, self.offset = dtype, shape, values, offset
        self.strides = strides or contiguous(shape)

    def place(self, poison: int, guard_after: bool, overwritten: bool = False) -> "Buffer":
        width, count = -(-self.dtype[1] // 8), math.prod(self.shape)
        longs = ctypes.c_int64 * len(self.shape)
        last = sum((n - 1) * stride for n, stride in zip(self.shape, self.strides))
        size = (last + 1) * self.dtype[1] // 8 if count else 0
        start, room = allocate(self.offset * width + size, guard_after)
        first = start + (room - size if guard_after else self.offset * width)
        self.tensor = DLTensor(first, DEVICE, len(self.shape), self.dtype, 1)
        self.tensor.shape, self.tensor.strides = longs(*self.shape), longs(*self.strides)
        # Gaps of gigabytes are neither poisoned nor watched.
        end = start + room if size - count * width <= 1 << 26 else start
        ctypes.memmove(start, struct.pack("H", poison) * (1 + (end - start) // 2), end - start)
        self.watched = [(start, first), (first + size, end)] if end > start else []
        if self.values is not None:
            self.watched = [(start, end)]
            for address, value in zip(self.tensor.addresses(), self.values):
                ctypes.memmove(address, packed(self.dtype, value), width)
        if overwritten and end > start:  # only the gaps between its elements are watched
            places = sorted(self.tensor.addresses())
            self.watched = list(zip([start, *(place + width for place in places)], [*places, end]))
        self.before = self.watched_bytes()
        return self

    def watched_bytes(self) -> list[bytes]:
        return [read_memory(first, last - first) for first, last in self.watched if last > first]


@functools.lru_cache
def load_target() -> Any:
    library, name = load_library(), os.environ.get("KERNFUZZ_TARGET", TARGET)
    library.kernfuzz_get_target.restype = ctypes.POINTER(Target)
    for index in itertools.count():
        target = library.kernfuzz_get_target(SIZE(index))
        assert target, f"the library has no target {name}"
        if target.contents.name.decode() == name:
            return target.contents


def run(
    inputs: dict[str, Buffer],
    outputs: dict[str, Buffer],
    params: dict[str, Any],
    in_place: Any = (),
    poison: int = 0x7FD3,
    guard_after: bool = False,
    views: Any = (),
) -> dict[str, list[float]]:
    """Returns the values of the outputs and extras.

    `in_place` maps an output to the input that it overwrites. The usual poison is NaN in any dtype.
    In `views`, an input is handed over in the memory of one, with a shape and strides of its own.
    """
    target = load_target()
    results: dict[str, list[float]] = {}
    messages: list[str] = []
    buffers = [
        (name, buffer.place(poison, guard_after, name in dict(in_place).values()))
        for name, buffer in {**inputs, **outputs}.items()
    ]
    outputs = {**outputs, **{name: inputs[over] for name, over in dict(in_place).items()}}
    viewed = {name: DLTensor.from_buffer_copy(inputs[of].tensor) for name, of, _, _ in views}
    for name, _, shape, strides in views:
        longs = ctypes.c_int64 * len(shape)
        viewed[name].shape, viewed[name].strides = longs(*shape), longs(*strides)
    numbers = {k.encode(): v for k, v in params.items() if not isinstance(v, str)}
    texts = {k.encode(): TEXT(v.encode()) for k, v in params.items() if isinstance(v, str)}

    def finder(tensors: dict[str, Buffer]) -> Any:
        addresses = {name.encode(): ctypes.addressof(b.tensor) for name, b in tensors.items()}
        if tensors is inputs:
            addresses.update({name.encode(): ctypes.addressof(t) for name, t in viewed.items()})
        return lambda _, name: addresses.get(name)

    def scratch(_: int, size: int) -> Any:
        buffers.append(("scratch memory", Buffer(BOOL, [size]).place(poison, False)))
        return buffers[-1][1].tensor.data

    def report(_: int, name: bytes, tensor: int) -> None:
        results[name.decode()] = DLTensor.from_address(tensor).values()

    functions: dict[str, Any] = {
        "input": finder(inputs),
        "output": finder(outputs),
        "number": lambda _, name: numbers.get(name, math.nan),
        "text": lambda _, name: ctypes.cast(texts.get(name, TEXT()), POINTER).value,
        "scratch": scratch,
        "report": report,
        "explain": lambda _, message: messages.append(message.decode(errors="replace")),
    }
    callbacks = {name: CALLBACKS[name](function) for name, function in functions.items()}
    call = Call(ctypes.sizeof(Call), DEVICE, **callbacks)
    signal.alarm(TIMEOUT_SECONDS)
    status = target.run(ctypes.addressof(call), target.state)
    if status == 1:
        signal.alarm(0)
        raise Refusal(*messages)
    read_memory(0, 0)  # A GPU first finishes its work.
    signal.alarm(0)
    assert status == 0, f"the kernel failed: {messages}"
    for name, buffer in buffers:
        intact = buffer.watched_bytes() == buffer.before
        assert intact, f"the kernel wrote where it must not, in or beside {name}"
    return {**results, **{name: buffer.tensor.values() for name, buffer in outputs.items()}}
