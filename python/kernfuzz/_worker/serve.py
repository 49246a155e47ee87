"""Loads targets, and serves calls until the harness goes away."""

from __future__ import annotations

import bdb
import faulthandler
import json
import os
import resource
import sys
import time
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NoReturn

from .. import _devices, _frameworks, _triton
from .._buffer import GAP_POISON, UNWRITTEN
from .._call import Call
from .._emulator import api as emulator
from .._emulator import stand_in
from .._errors import BadResult, Refusal, TargetError, describe
from .._export.snippet import snippet_of
from .._load import Loaded
from .._target import Target
from .arena import Arena
from .channel import RESET, Channel, HarnessInput, reply_frame, requests_in
from .compiling import CompileWatch
from .cute_compiles import CuteCompiles
from .loading import load_targets
from .processes import Life, Lineage, keep_freed_memory

_LONGEST_BATCH_SECONDS = 0.01  # see core/runner/channel.hpp
_NO_MEMORY_NOTE = "kernfuzz has no memory for "  # see core/runner/machine_fault.hpp
_NO_EMULATION = emulator.Emulation(UNWRITTEN)


@lru_cache(maxsize=64)
def _parsed(line: bytes) -> Mapping[str, Any]:
    """Often only the tensors differ from one call to the next."""
    request: Mapping[str, Any] = json.loads(line)
    return request


def _failure(target: Target, error: BaseException, malformed: bool) -> tuple[str, str]:
    """The status and message of a call that raised."""
    if isinstance(error, BadResult):
        return "failed", str(error)
    if isinstance(error, bdb.BdbQuit):
        return "refused", "it was stopped in a debugger, which works only in a replay"
    if isinstance(error, Refusal):
        return "refused", str(error) or "it gave no reason"
    # Not even a malformed call counts as refused if it could not be made.
    if isinstance(error, TargetError):
        return "unusable", describe(error)
    if target.is_refusal(error) or (malformed and isinstance(error, Exception)):
        return "refused", f"{type(error).__name__}: {error}"
    if isinstance(error, ImportError):
        return "unusable", describe(error)
    return "failed", f"it raised {describe(error)}"


def _is_plain(fields: Mapping[str, Any]) -> bool:
    """Whether the call went well, and there is only its time to tell."""
    return len(fields) == 2 and fields["status"] == "ok" and "seconds" in fields


def _device_entry(device: str, versions: Mapping[str, str]) -> dict[str, str]:
    if device == "emulated":
        return {"kind": device, "name": emulator.gpu().name, "arch": emulator.gpu().arch}
    entry = {"kind": device, "name": versions.get("gpu", ""), "arch": ""}
    if device == "gpu" and "torch" in versions:
        entry["arch"] = "sm_{}{}".format(*sys.modules["torch"].cuda.get_device_capability())
    return entry


def _drop_library_kernels(report: dict[str, Any]) -> None:
    """PyTorch's modules hold thousands of kernels with no lines, which nobody means to launch."""
    for module in report.get("modules", []):
        module["kernels"] = [kernel for kernel in module["kernels"] if kernel["lines"]]


class Server:
    def __init__(
        self, channel: Channel, loaded: Loaded, device: str | None, journal: emulator.Journal | None
    ) -> None:
        self._targets = loaded.placed(device)
        self._journal = journal
        self._absent = loaded.absent
        self._channel = channel
        self._arena = Arena()
        self._watch = CompileWatch(channel)
        self._cute = CuteCompiles(self._watch)

    def entries(self) -> list[dict[str, Any]]:
        entries: list[dict[str, Any]] = [
            {"name": name, "absent": reason} for name, reason in self._absent.items()
        ]
        for name, (target, device) in self._targets.items():
            versions = {**_triton.versions_of(target), **_frameworks.versions_of(target, device)}
            declaration = json.dumps({**target.declaration, "versions": versions})
            place = _device_entry(device, versions)
            entries.append({"name": name, "declaration": declaration, "device": place})
        return entries

    def _emulation(self, request: Mapping[str, Any]) -> emulator.Emulation:
        # A result that still holds the usual poison is to read as never written.
        poison = UNWRITTEN if request["poison"] == GAP_POISON else request["poison"]
        return emulator.Emulation(
            poison=poison,
            heartbeat=lambda: self._channel.send(b"!alive"),
            **request.get("emulation", {}),
        )

    def answer(self, frame: bytes) -> tuple[dict[str, Any], bool]:
        """Makes calls until one needs a reply.

        Returns the fields of that, and whether this process is still to be trusted.
        """
        deadline = time.monotonic() + _LONGEST_BATCH_SECONDS
        for line, slots, queued_at, is_last in requests_in(frame):
            fields, trusted = self._call(line, slots, queued_at)
            self._arena.close()
            if is_last or not trusted or not _is_plain(fields) or time.monotonic() > deadline:
                break
            self._arena.count_finished()
        return fields, trusted

    def _call(self, line: bytes, slots: bytes, queued_at: int) -> tuple[dict[str, Any], bool]:
        request = _parsed(line)
        target, device = self._targets[request["target"]]
        try:
            inputs, outputs = self._arena.open(request["arena_bytes"], slots, queued_at)
        except MemoryError:
            return {"status": "failed", "message": _NO_MEMORY_NOTE + "the tensors"}, True
        if self._watch.is_new(line + slots):
            self._arena.mark_first_of_kind()
        emulation = self._emulation(request) if device == "emulated" else _NO_EMULATION
        if self._journal and device == "emulated":
            self._journal.clear()
        call = None
        fields: dict[str, Any]
        try:
            views = request.get("views")
            call = Call(target, inputs, outputs, request["params"], request["guard_after"], views)
            if "snippet" in request:
                return {"status": "ok", "snippet": snippet_of(call, device)}, True
            call.sanitizer = request.get("sanitizer", "")
            with self._watch, self._cute.counted(call, emulation):
                results = _devices.run(call, device, emulation)
        except BaseException as error:
            status, message = _failure(target, error, request["isolate"])
            fields = {"status": status, "message": message}
            trusted = not isinstance(error, _frameworks.DeviceLost)
        else:
            for name, output in outputs.items():
                output.array()[...] = results.outputs[name]
            fields = {"status": "ok"}
            if results.extras:
                fields["extras"] = results.extras
            if device != "emulated":
                fields["seconds"] = call.seconds
            # A malformed call that was not refused may have damaged the heap.
            trusted = not request["isolate"]
        if emulation.report is not None:
            fields["emulator"] = emulation.report
            if stand_in.is_loaded():
                _drop_library_kernels(emulation.report)
            if substitute := _devices.host_substitute(target, emulation):
                fields["substitute"] = substitute
        if call is not None and (call.specialisations or call.compile_seconds):
            names = sorted(call.specialisations)
            fields["specialisations"] = {"names": names, "seconds": call.compile_seconds}
        return fields, trusted


def _prepare_process(channel: Channel, attached: bool) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    keep_freed_memory()
    sys.path.append(str(Path.cwd()))
    if attached:
        channel.send(b"!echo")
        sys.stdin = HarnessInput(channel)
    else:
        sys.breakpointhook = lambda *arguments, **keywords: None


def _give_up(channel: Channel, error: BaseException) -> NoReturn:
    channel.hello(error=describe(error))
    os._exit(0)


def serve(module: str, device: str | None, attached: bool) -> NoReturn:
    channel = Channel()
    life = Life()
    _prepare_process(channel, attached)
    _frameworks.set_environment(device)
    try:
        loaded, journal = load_targets(module, device, life, channel)
        for target in loaded.targets:
            _frameworks.framework_of(target)
        lineage = Lineage(channel, journal)
        lineage.begin()
        faulthandler.enable(2, all_threads=False)
        server = Server(channel, loaded, device, journal)
        if lineage.is_first:
            channel.hello(targets=server.entries(), resets=lineage.forks, aborts=True)
    except BaseException as error:
        _give_up(channel, error)
    while True:
        requests = channel.receive()
        if requests == RESET:
            lineage.reset()
        lineage.owe_reply(True)
        fields, trusted = server.answer(requests)
        if not trusted and not lineage.forks:
            fields["ends"] = True
        frame = b"=%.9f" % fields["seconds"] if _is_plain(fields) else reply_frame(**fields)
        lineage.owe_reply(False)
        channel.send(frame)
        if not trusted:
            lineage.reset()
