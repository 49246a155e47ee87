"""The worker's view of the shared memory. All but the pages of a call's tensors are guards."""

from __future__ import annotations

import ctypes
import mmap
import os
import signal
from functools import cache
from typing import Any

import numpy as np

from .._buffer import STORAGE, Array, Buffer
from .channel import ARENA_FD, SLOT

_PROT_NONE = 0
_SA_SIGINFO = 4
_SEGV_ACCERR = 2
_FIRST_OF_KIND, _FINISHED = 2, 3  # their places in `ArenaHeader`
_QUEUE_END = 1 << 21


@cache
def _text(field: bytes) -> str:
    return field.rstrip(b"\0").decode()


class _SignalInfo(ctypes.Structure):
    _fields_ = (
        ("number", ctypes.c_int),
        ("errno", ctypes.c_int),
        ("code", ctypes.c_int),
        ("address", ctypes.c_size_t),
    )


_Handler = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.POINTER(_SignalInfo), ctypes.c_void_p)


class _SignalAction(ctypes.Structure):
    """Linux's `struct sigaction`."""

    _fields_ = (
        ("handler", _Handler),
        ("sa_mask", ctypes.c_uint64 * 16),
        ("flags", ctypes.c_int),
        ("restorer", ctypes.c_void_p),
    )


class Arena:
    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._libc.mprotect.argtypes = [ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int]
        self._memory: Array = np.empty(0, np.uint8)
        self._start = 0
        self._bytes = self._header = self._queue = memoryview(b"")
        self._open: dict[int, int] = {}  # from the start of each run of open pages to its end
        self._queued: list[tuple[memoryview, memoryview]] = []
        # Python's own handlers run between bytecodes, which is too late, and are told no address.
        self._action = _SignalAction(_Handler(self._on_fault), flags=_SA_SIGINFO)
        self._earlier_action = _SignalAction()
        self._libc.sigaction(
            signal.SIGSEGV, ctypes.byref(self._action), ctypes.byref(self._earlier_action)
        )

    def _on_fault(self, number: int, info: Any, context: int) -> None:
        """On return the access is tried again, and meets the handler that prints a traceback."""
        self._libc.sigaction(number, ctypes.byref(self._earlier_action), None)
        position = info.contents.address - self._start
        if info.contents.code == _SEGV_ACCERR and 0 <= position < self._memory.size:
            ctypes.c_int64.from_address(self._start).value = position
        if info.contents.code <= 0:  # it was sent, and will not come again
            os.kill(os.getpid(), number)

    def _protect(self, first: int, last: int, access: int) -> None:
        if self._libc.mprotect(self._start + first, last - first, access) != 0:
            raise OSError(ctypes.get_errno(), "mprotect failed")

    def _move_guards(self, wanted: dict[int, int]) -> None:
        """Tensors mostly start where those of the last call did, so only their ends move."""
        for first, end in self._open.items():
            if (kept := wanted.get(first, first)) < end:
                self._protect(kept, end, _PROT_NONE)
        for first, end in wanted.items():
            if (reached := self._open.get(first, first)) < end:
                self._protect(reached, end, mmap.PROT_READ | mmap.PROT_WRITE)
        self._open = wanted

    def mark_first_of_kind(self) -> None:
        self._header[_FIRST_OF_KIND] = 1

    def count_finished(self) -> None:
        """Counts a call that went well, in place of its reply."""
        self._header[_FIRST_OF_KIND] = 0
        self._header[_FINISHED] += 1

    def _map(self, size: int) -> None:
        # The old mapping goes first, since a limit on address space may leave no room for both.
        self._memory, self._queued = np.empty(0, np.uint8), []
        self._bytes = self._header = self._queue = memoryview(b"")
        try:
            self._queue = memoryview(mmap.mmap(ARENA_FD, _QUEUE_END))
            self._bytes = memoryview(mmap.mmap(ARENA_FD, size))
        except OSError as error:
            raise MemoryError from error
        self._header = self._bytes[: mmap.PAGESIZE].cast("@q")
        self._memory = np.frombuffer(self._bytes, np.uint8)
        self._start = self._memory.ctypes.data
        self._protect(mmap.PAGESIZE, size, _PROT_NONE)
        self._open = {}

    def open(
        self, size: int, slots: bytes, queued_at: int
    ) -> tuple[dict[str, Buffer], dict[str, Buffer]]:
        """The inputs and the outputs. Raises MemoryError if they cannot be mapped."""
        if self._memory.size != size:
            self._map(size)
        buffers: tuple[dict[str, Buffer], dict[str, Buffer]] = ({}, {})
        wanted = {}
        for slot in SLOT.iter_unpack(slots):
            name, dtype, is_output, _, position, first, end, rank = slot[:8]
            dtype = _text(dtype)
            offset = (position - first) // STORAGE[dtype].itemsize
            buffers[is_output][_text(name)] = Buffer(
                dtype, slot[8 : 8 + rank], slot[16 : 16 + rank], offset, self._memory[first:end]
            )
            wanted[first] = end
        if wanted != self._open:
            self._move_guards(wanted)
        self._queued = []
        if queued_at:
            self._take_from_queue(queued_at)
        return buffers

    def _take_from_queue(self, position: int) -> None:
        for first, end in self._open.items():
            queued, pages = self._queue[position : position + end - first], self._bytes[first:end]
            pages[:] = queued
            self._queued.append((queued, pages))
            position += end - first

    def close(self) -> None:
        """Returns the pages of a queued call to the queue."""
        for queued, pages in self._queued:
            queued[:] = pages
