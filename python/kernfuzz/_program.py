"""Finds and starts the kernfuzz program."""

from __future__ import annotations

import os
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
    """This package's own; or the launcher, if the package is run from a checkout."""
    launcher = _PACKAGE.parent.parent / "kernfuzz"
    return str(launcher if launcher.is_file() else get_prefix() / "bin/kernfuzz")


def main() -> NoReturn:
    """The `kernfuzz` command that pip installs. Its targets run in the same environment."""
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.environ.setdefault("KERNFUZZ_PYTHON", sys.executable)
    os.execv(program(), ["kernfuzz", *sys.argv[1:]])
