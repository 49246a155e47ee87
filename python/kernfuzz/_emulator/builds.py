"""Has libraries that compile at run time make PTX with lines, in caches that a GPU never uses."""

from __future__ import annotations

import os
from pathlib import Path


def _cache() -> Path:
    root = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(root) / "kernfuzz/emulated"


def set_environment(stand_ins: Path) -> None:
    """`stand_ins` is the folder of the stand-in libraries."""
    os.environ["TRITON_LIBCUDA_PATH"] = str(stand_ins)
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(_cache() / "inductor")
    # A compiler in another process would run ptxas, and lose the lines.
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
