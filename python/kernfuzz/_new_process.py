"""Makes one emulated call in a new process, which can load the stand-ins and choose its GPU."""

from __future__ import annotations

import importlib
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ._buffer import Array
from ._emulator import api, stand_in
from ._errors import Refusal, TargetError, describe

# The caller may catch these. Any other could be of a class that it cannot import.
_PASSED_ON = (Refusal, TargetError, api.DeviceStopped)


def call_in_new_process(label: str, case: Mapping[str, Any], arch: str | None) -> dict[str, Array]:
    with tempfile.TemporaryDirectory(prefix="kernfuzz-") as name:
        folder = Path(name)
        (folder / "request").write_bytes(pickle.dumps((sys.path, label, case, arch)))
        command = [sys.executable, str(Path(__file__).with_name("_boot.py")), "--call", name]
        status = subprocess.run(command, check=False).returncode
        if not (folder / "reply").exists():
            raise RuntimeError(f"the process that ran {label} ended with status {status}")
        reply: dict[str, Array] | Exception = pickle.loads((folder / "reply").read_bytes())
    if isinstance(reply, Exception):
        raise reply
    return reply


def answer_call(folder: Path) -> None:
    sys.path[:], label, case, arch = pickle.loads((folder / "request").read_bytes())
    try:
        if arch is not None:
            os.environ[api.ARCH_VARIABLE] = arch
        # Asking for the GPU says why, if the emulator cannot run here.
        if arch not in (api.gpu().arch, None):
            raise TargetError(f"the emulator has no GPU of the architecture {arch!r}")
        stand_in.load_if_wanted("emulated")
        direct = importlib.import_module(f"{__package__}._direct")
        reply = direct.call(label, case, "emulated", arch)
    except _PASSED_ON as error:
        reply = error
    except Exception as error:
        reply = RuntimeError(describe(error))
    (folder / "reply").write_bytes(pickle.dumps(reply))
