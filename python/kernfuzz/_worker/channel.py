"""Frames to and from the harness."""

from __future__ import annotations

import io
import json
import os
import socket
import struct
import threading
from collections.abc import Iterator, Mapping
from typing import Any

from .._buffer import Array

SOCKET_FD = 3
ARENA_FD = 4
PROTOCOL = 3
RESET = b"reset"
# `WireCall` and `WireSlot` in core/runner/channel.hpp
_CALL = struct.Struct("=3q")
SLOT = struct.Struct("=24s8s22q")


class Channel:
    def __init__(self) -> None:
        for fd in (SOCKET_FD, ARENA_FD):
            os.set_inheritable(fd, False)
        self._socket = socket.socket(fileno=SOCKET_FD)
        self.lock = threading.RLock()

    def send(self, frame: bytes) -> None:
        with self.lock:
            self._socket.sendall(len(frame).to_bytes(4, "little") + frame)

    def _receive_exactly(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            block = self._socket.recv(size - len(data))
            if not block:
                os._exit(0)
            data += block
        return data

    def receive(self) -> bytes:
        """Ends the process if the harness has gone."""
        return self._receive_exactly(int.from_bytes(self._receive_exactly(4), "little"))

    def hello(self, **fields: Any) -> None:
        self.send(_json({"protocol": PROTOCOL, **fields}))


def requests_in(frame: bytes) -> Iterator[tuple[bytes, bytes, int, bool]]:
    """Of each: its JSON, its slots, where it is queued, and whether it is the last."""
    end = 0
    while end < len(frame):
        json_bytes, slots, queued_at = _CALL.unpack_from(frame, end)
        start = end + _CALL.size
        middle = start + json_bytes
        end = middle + slots * SLOT.size
        yield frame[start:middle], frame[middle:end], queued_at, end == len(frame)


def _json(value: Any) -> bytes:
    # A message may quote a file name that is not UTF-8.
    return json.dumps(value, ensure_ascii=False).encode(errors="replace")


def reply_frame(
    status: str, message: str = "", extras: Mapping[str, Array] | None = None, **fields: Any
) -> bytes:
    """`extras` are FP32."""
    extras = extras or {}
    listed = [
        {"name": name, "dtype": "fp32", "shape": a.shape or [1]} for name, a in extras.items()
    ]
    header = _json({"status": status, "message": message, "extras": listed, **fields})
    return b"".join([header, b"\n", *(array.tobytes() for array in extras.values())])


class HarnessInput(io.TextIOBase):
    """Stands for stdin. The harness reads each line, because it alone may read the terminal."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def readable(self) -> bool:
        return True

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        with self._channel.lock:
            self._channel.send(b"!read")
            return self._channel.receive().decode(errors="replace")
