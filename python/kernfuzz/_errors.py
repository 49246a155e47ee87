"""The package's exceptions, and how others' are shown."""

from __future__ import annotations

import traceback
from pathlib import Path

_OWN = tuple(str(Path(__file__).parent / part) for part in ("_", "pytest_plugin"))
_READY = str(Path(__file__).parent / "_ready")
_MAX_FRAMES = 12


class Refusal(Exception):
    """A target raises this to reject an input. That is counted, and is never a pass."""


class TargetError(Exception):
    """Nothing can be tested: a target is declared wrongly, or does not load."""


class BadResult(Exception):
    """A target returned something of the wrong type or shape."""


def _is_plumbing(file: str) -> bool:
    return file.startswith((*_OWN, "<frozen importlib")) and not file.startswith(_READY)


def describe(error: BaseException) -> str:
    """Its type and message, and then its traceback without this package's own frames."""
    report = traceback.TracebackException.from_exception(error)
    frames = [frame for frame in report.stack if not _is_plumbing(frame.filename)]
    if len(frames) > _MAX_FRAMES:
        del frames[_MAX_FRAMES // 2 : -_MAX_FRAMES // 2]
    lines = list(report.format_exception_only())
    for frame in frames:
        lines.append(f'  File "{frame.filename}", line {frame.lineno}, in {frame.name}\n')
        lines.append(f"    {frame.line}\n" if frame.line else "")
    if isinstance(error, TargetError):
        lines[0] = f"{error}\n"
    elif error.__cause__ is not None:
        lines += ["caused by ", *traceback.format_exception_only(None, error.__cause__)]
    return "".join(lines).rstrip()
