"""Finds and starts the kernfuzz program."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from ._errors import TargetError

_PACKAGE = Path(__file__).absolute().parent
_EXIT_BAD_INPUT = 2


def get_prefix() -> Path:
    """The folder with `bin`, `include` and `lib/cmake`, as for CMAKE_PREFIX_PATH."""
    for prefix in [_PACKAGE / "_native", *list(_PACKAGE.parents)[3:4]]:
        if (prefix / "lib/kernfuzz/kernfuzz-worker").exists():
            return prefix
    raise TargetError(f"{_PACKAGE} is not part of an installation or a build of kernfuzz")


def checkout() -> Path | None:
    """The repository, if the package is run from there and not from a build or an installation."""
    root = _PACKAGE.parent.parent
    return root if (root / "kernfuzz").is_file() else None


def program() -> str:
    """This package's own; or the launcher, if the package is run from a checkout."""
    root = checkout()
    return str(root / "kernfuzz" if root else get_prefix() / "bin/kernfuzz")


def ask(arguments: Sequence[str], text: str = "") -> str:
    """What a command prints, given `text`. Raises ValueError for bad input, or TargetError."""
    result = subprocess.run(
        [program(), *arguments], input=text, capture_output=True, encoding="utf-8", check=False
    )
    if result.returncode != 0:
        error = ValueError if result.returncode == _EXIT_BAD_INPUT else TargetError
        raise error(result.stderr.strip() or f"kernfuzz ended with status {result.returncode}")
    return result.stdout


def main() -> NoReturn:
    """The `kernfuzz` command that pip installs. Its targets run in the same environment."""
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    # The emulator's modules import this one.
    from ._pip_toolkit import with_nvcc

    environment = {"KERNFUZZ_PYTHON": sys.executable, **with_nvcc()}
    os.execve(program(), ["kernfuzz", *sys.argv[1:]], environment)
