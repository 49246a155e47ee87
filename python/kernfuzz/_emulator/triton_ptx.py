"""Has Triton compile as it would for a GPU, but stop at the PTX."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import triton
from triton.compiler.compiler import ASTSource

from .._patching import patched

OLDEST_RELEASE = (3, 5)
_TRITON = Path(triton.__file__).parent


def release() -> tuple[int, ...]:
    return tuple(map(int, triton.__version__.split(".")[:2]))


@cache
def _compiler_key() -> str:
    """Triton's own key reads all of its library, which takes a second in each new process.

    This one also keeps entries with no machine code apart from the rest of its cache.
    """
    patterns = ["_C/libtriton*", "backends/**/*.py", "compiler/**/*.py", "language/**/*.py"]
    files = sorted(file for pattern in patterns for file in _TRITON.glob(pattern))
    stamps = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return f"kernfuzz-ptx-{triton.__version__}-{hashlib.sha256(repr(stamps).encode()).hexdigest()}"


def _with_callers_lines(ptx: str) -> str:
    """Puts code from Triton's own library, such as `tl.sum`, on the line that calls it.

    Triton names the callers in a comment: `.loc 2 263 15 // standard.py:263:15 @[ mine.py:8:25 ]`.
    """
    files = dict(re.findall(r'(?m)^\s*\.file\s+(\d+)\s+"(.*)"', ptx))
    users = {Path(f).name: n for n, f in files.items() if not Path(f).is_relative_to(_TRITON)}

    def moved(place: re.Match[str]) -> str:
        if place[1] not in users.values():
            for name, line in re.findall(r"@\[ (.+?):(\d+)", place[0]):
                if name in users:
                    return f".loc {users[name]} {line} 0"
        return place[0]

    return re.sub(r"\.loc\s+(\d+).*", moved, ptx)


def _ptx_as_binary(backend: Any, ptx: str, *others: Any) -> bytes:
    return _with_callers_lines(ptx).encode()


@contextmanager
def compiling_to_ptx() -> Iterator[None]:
    plain_hash = ASTSource.hash

    def located_hash(source: Any) -> str:
        """The PTX of a copy of this kernel would put findings in the copy's file."""
        return f"{plain_hash(source)}-{source.fn.fn.__code__.co_filename}"

    with ExitStack() as stack:
        stack.enter_context(
            patched(triton.backends.backends["nvidia"].compiler, "make_cubin", _ptx_as_binary)
        )
        stack.enter_context(patched(ASTSource, "hash", located_hash))
        stack.enter_context(patched(triton.runtime.cache, "triton_key", _compiler_key))
        yield
