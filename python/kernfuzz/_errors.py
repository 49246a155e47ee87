"""The package's exceptions, and how others' are shown."""

from __future__ import annotations

import re
import traceback
from pathlib import Path

_OWN = tuple(str(Path(__file__).parent / part) for part in ("_", "pytest_plugin"))
_READY = str(Path(__file__).parent / "_ready")
_MAX_FRAMES = 12
_MAX_MESSAGE_LINES = 20


class Refusal(Exception):
    """A target raises this to reject an input. That is counted, and is never a pass."""


class TargetError(Exception):
    """Nothing can be tested: a target is declared wrongly, or does not load."""


class BadResult(Exception):
    """A target returned something of the wrong type or shape."""


def _is_plumbing(file: str) -> bool:
    return file.startswith((*_OWN, "<frozen importlib")) and not file.startswith(_READY)


def _without_commands(lines: list[str]) -> list[str]:
    """Of ninja's output, what the compilers said from their first error on."""
    commands = {match[1] for line in lines if (match := re.search(r"\[\d+/\d+\] (.+)", line))}
    said = [line for line in lines[1:] if not any(line.endswith(c) for c in commands)]
    said = [line for line in said if line and not line.startswith(("FAILED: ", "ninja: "))]
    first = next((i for i, line in enumerate(said) if re.search(r"(error|fatal) *:", line)), 0)
    return [re.sub(r" ?\[\d+/\d+\] .*", "", lines[0]), *said[first:]]


def without_colours(text: str) -> str:
    """CuTe DSL colours its errors for a terminal, wherever they go."""
    return re.sub(r"\x1b\[\d+m", "", text)


def _message(error: BaseException) -> list[str]:
    """A compiler's may quote a whole graph."""
    whole = "".join(traceback.format_exception_only(type(error), error))
    lines = without_colours(str(error) if isinstance(error, TargetError) else whole).splitlines()
    if any(line.startswith("ninja: build stopped") for line in lines):
        lines = _without_commands(lines)
    left_out = len(lines) - _MAX_MESSAGE_LINES
    return lines if left_out < 2 else [*lines[:_MAX_MESSAGE_LINES], f"({left_out} more lines)"]


def describe(error: BaseException) -> str:
    """Its type and message, and then its traceback without this package's own frames."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not _is_plumbing(f.filename)]
    if len(frames) > _MAX_FRAMES:
        del frames[_MAX_FRAMES // 2 : -_MAX_FRAMES // 2]
    lines = _message(error)
    for frame in frames:
        lines.append(f'  File "{frame.filename}", line {frame.lineno}, in {frame.name}')
        lines += [f"    {frame.line}"] if frame.line else []
    if error.__cause__ is not None:
        lines += ["caused by:", *_message(error.__cause__)]
    return "\n".join(lines)
