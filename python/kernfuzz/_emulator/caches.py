"""Where builds for the emulator are kept, apart from those for a GPU."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path

from . import api


def root() -> Path:
    """The cache of core/runner/compile_cache.cpp."""
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(os.environ.get("KERNFUZZ_CACHE") or Path(base, "kernfuzz")).absolute()


def cache() -> Path:
    """Each emulated GPU has its own."""
    return root() / "emulated" / api.gpu().arch


def digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:16]
