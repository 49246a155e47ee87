"""The processes of a worker. Importing a framework takes seconds, and a fork milliseconds."""

from __future__ import annotations

import ctypes
import gc
import mmap
import os
import select
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from .._emulator.api import Journal
from .channel import ARENA_FD, SOCKET_FD, Channel, reply_frame

# A status that a kernel is unlikely to exit with.
_RESET = 118
_M_MXFAST, _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = 1, -1, -3
_SHARED_MEMORY, _OPENMP_PREFIX = Path("/dev/shm"), "__KMP_REGISTERED_LIB_"


def keep_freed_memory() -> None:
    """As in core/runner/process.hpp: or each call's temporaries would be faulted in anew."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_MXFAST, 0)
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)


def _remove_leftovers(pid: int) -> None:
    """See core/runner/leftovers.hpp."""
    with suppress(OSError):
        (_SHARED_MEMORY / f"{_OPENMP_PREFIX}{pid}_{os.getuid()}").unlink()


def _remove_leftovers_of_group() -> None:
    for file in _SHARED_MEMORY.glob(f"{_OPENMP_PREFIX}*"):
        with suppress(OSError, ValueError):
            pid = int(file.name.removeprefix(_OPENMP_PREFIX).partition("_")[0])
            if os.getpgid(pid) == os.getpgrp():
                _remove_leftovers(pid)


def _end_with_harness() -> int:
    """Leaves no worker behind. A thread could not, since a kernel that hangs may hold the GIL.

    Returns a descriptor that the worker must keep open.
    """
    worker = os.getpid()
    worker_gone, worker_alive = os.pipe()
    if os.fork() != 0:
        os.close(worker_gone)
        return worker_alive
    os.close(worker_alive)
    signal.signal(signal.SIGABRT, signal.SIG_IGN)
    poll = select.poll()
    # A harness that only stops sending causes no POLLHUP: it is waiting for the worker to end.
    poll.register(SOCKET_FD, select.POLLHUP)
    poll.register(worker_gone, select.POLLIN)
    harness_gone = SOCKET_FD in dict(poll.poll())
    _remove_leftovers_of_group()
    _remove_leftovers(worker)
    # Whatever started the worker, such as compute-sanitizer, may have yet to report.
    if harness_gone or os.getpgrp() == worker:
        os.killpg(0, signal.SIGKILL)
    os._exit(0)


class Life:
    """Ties the worker to the harness, and remembers how it was started."""

    def __init__(self) -> None:
        self._alive = _end_with_harness()
        self._folder = Path.cwd()

    def start_again(self, variable: str) -> NoReturn:
        """With that variable added to the environment that it had at first."""
        command, settings = (
            Path("/proc/self", name).read_bytes().split(b"\0")[:-1]
            for name in ("cmdline", "environ")
        )
        environment = dict(setting.partition(b"=")[::2] for setting in settings)
        for descriptor in (SOCKET_FD, ARENA_FD, self._alive):
            os.set_inheritable(descriptor, True)
        os.chdir(self._folder)
        os.execve(sys.executable, command, {**environment, variable.encode(): b"1"})


def _can_fork() -> bool:
    """No thread survives a fork, and a GPU's runtime or JAX's starts several."""
    return len(list(Path("/proc/self/task").iterdir())) == 1


def _ending(status: int) -> str:
    if os.WIFEXITED(status):
        return f"exited with status {os.WEXITSTATUS(status)}"
    number = os.WTERMSIG(status)
    return f"was killed by signal {number} ({signal.strsignal(number)})"


class Lineage:
    """Serves from a child, and from a new one each time that the last dies or is reset."""

    def __init__(self, channel: Channel, journal: Journal | None) -> None:
        self._journal = journal
        self.forks = _can_fork()
        self.is_first = True
        self._channel = channel
        self._shared = mmap.mmap(-1, 1)

    def owe_reply(self, owed: bool) -> None:
        self._shared[0] = owed

    def reset(self) -> NoReturn:
        os._exit(_RESET)

    def begin(self) -> None:
        """Returns in each process that is to serve."""
        if not self.forks:
            return
        gc.freeze()  # or a collection in the child would copy every page
        on_abort = signal.signal(signal.SIGABRT, signal.SIG_IGN)
        while (child := os.fork()) != 0:
            self.is_first = False
            # While it has not been waited for, it can still be found in the group.
            os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
            _remove_leftovers(child)
            status = os.waitpid(child, 0)[1]
            if self._shared[0]:
                self.owe_reply(False)
                # The device's fault may be what made the process abort.
                report = self._journal.read() if self._journal else {}
                fields = {"emulator": report} if report else {}
                self._channel.send(reply_frame("died", f"its process {_ending(status)}", **fields))
                if self._journal:
                    self._journal.clear()
            elif status == 0:
                os._exit(0)
            elif os.waitstatus_to_exitcode(status) != _RESET:
                os.write(2, f"its process {_ending(status)}\n".encode())
                os._exit(1)
        signal.signal(signal.SIGABRT, on_abort or signal.SIG_DFL)
