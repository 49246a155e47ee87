"""Finds and starts the kernfuzz program."""

from __future__ import annotations

import os
import shutil
import signal
import sys
from pathlib import Path
from typing import NoReturn

from ._errors import TargetError

_PACKAGE = Path(__file__).absolute().parent


def get_prefix() -> Path:
    """The folder with `bin`, `include` and `lib/cmake`, as for CMAKE_PREFIX_PATH."""
    for prefix in [_PACKAGE / "_native", *list(_PACKAGE.parents)[3:4]]:
        if (prefix / "lib/kernfuzz/kernfuzz-worker").exists():
            return prefix
    raise TargetError(f"{_PACKAGE} is not part of an installation or a build of kernfuzz")


def program() -> str:
    """This package's own; in a checkout, the launcher; failing those, the one on PATH."""
    try:
        return str(get_prefix() / "bin/kernfuzz")
    except TargetError:
        launcher = _PACKAGE.parent.parent / "kernfuzz"
        found = str(launcher) if launcher.is_file() else shutil.which("kernfuzz")
        if found is None:
            raise
        return found


def main() -> NoReturn:
    """The `kernfuzz` command that pip installs. Its targets run in the same environment."""
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.environ.setdefault("KERNFUZZ_PYTHON", sys.executable)
    os.execv(get_prefix() / "bin/kernfuzz", ["kernfuzz", *sys.argv[1:]])
