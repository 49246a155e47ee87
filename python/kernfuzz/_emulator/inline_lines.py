"""Gives source code that is passed as a string the lines of the file that it was written in."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from difflib import Match, SequenceMatcher
from pathlib import Path
from types import FrameType

_OWN = str(Path(__file__).parents[1])


def _is_users(file: str) -> bool:
    return file.endswith(".py") and not file.startswith((_OWN, f"{sys.base_prefix}/lib/"))


def calling_files() -> list[str]:
    """The Python files on the stack, the innermost first."""
    files = []
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if _is_users(frame.f_code.co_filename) and not module.startswith(("tvm_ffi", "kernfuzz")):
            files.append(frame.f_code.co_filename)
        frame = frame.f_back
    return list(dict.fromkeys(files))


def _candidates(callers: Sequence[str]) -> Iterator[Path]:
    """The string may be imported from a module beside a caller, or read from a file there."""
    yield from map(Path, callers)
    folders = dict.fromkeys(Path(file).parent for file in callers[:2])
    modules = [getattr(m, "__dict__", {}).get("__file__") for m in list(sys.modules.values())]
    for folder in folders:
        yield from (Path(f) for f in modules if isinstance(f, str) and Path(f).parent == folder)
        yield from sorted([*folder.glob("*.cu"), *folder.glob("*/*.cu")])


def _bare(lines: Sequence[str]) -> list[str]:
    """Alike whether or not they are indented, or in an f-string."""
    return [re.sub(r"([{}])\1+", r"\1", line.strip()) for line in lines]


def _matches(lines: Sequence[str], file: Path) -> list[Match]:
    with suppress(OSError, ValueError):
        written = _bare(file.read_text().split("\n"))
        own = _bare(lines)
        # Aligning takes quadratic time, and most files have next to nothing of it.
        if 4 * len(set(own) & set(written)) >= len(set(own)):
            return SequenceMatcher(None, own, written, autojunk=False).get_matching_blocks()
    return []


def with_lines(source: str, callers: Sequence[str]) -> str:
    """With `#line` directives. It is left as it is unless a file has most of its lines."""
    lines = source.split("\n")
    best: tuple[int, Path, list[Match]] = (0, Path(), [])
    wanted = sum(len(line.strip()) for line in lines)
    for file in dict.fromkeys(_candidates(callers)):
        blocks = [block for block in _matches(lines, file) if block.size]
        found = sum(len(line.strip()) for a, _, size in blocks for line in lines[a : a + size])
        if found > best[0]:
            best = found, file, blocks
        if found == wanted:
            break
    found, file, blocks = best
    name = str(file.absolute())
    # A directive inside one of C++'s raw strings would change the program.
    if 2 * found <= wanted or re.search(r'["\\\n]', name) or re.search(r'R"\w*\(', source):
        return source
    for index, (start, place, size) in reversed(list(enumerate(blocks))):
        if index == 0:  # What comes before the first match is taken to be just above it.
            start, place = 0, max(place - start, 0)
        # A line that continues a macro cannot follow a directive.
        free = [i for i in range(size) if start + i == 0 or not lines[start + i - 1].endswith("\\")]
        if free:
            lines.insert(start + free[0], f'#line {place + free[0] + 1} "{name}"')
    return "\n".join(lines)
