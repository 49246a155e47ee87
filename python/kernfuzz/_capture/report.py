"""What a capture has seen, for the user's code and on stderr."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

# `kernfuzz capture` reads this file for its exit code. Each line is one word.
JOURNAL_VARIABLE = "KERNFUZZ_CAPTURE_JOURNAL"


@dataclass(frozen=True)
class SavedCall:
    path: Path
    function: str
    module: str  # its name within the model; empty outside any, and for the model itself
    step: int  # of the optimizer, from 1
    result: str  # the output or gradient that was not finite
    command: list[str]  # the arguments of `kernfuzz` that shrink it


@dataclass
class Capture:
    saved: list[SavedCall] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # all else that it has printed
    watched: int = 0  # calls, up to the last that it saved


def _printable(text: str) -> str:
    """Names stay text in a terminal, and are no commands to GitHub Actions."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text).replace("##[", "##\\[")


def say(headline: str, fields: Mapping[str, str] | None = None) -> None:
    lines = [f"kernfuzz: {headline}"]
    lines += [f"  {label + ':':9}{text}" for label, text in (fields or {}).items() if text]
    # In one write, since several ranks may share the stream.
    sys.stderr.write("".join(_printable(line) + "\n" for line in lines))
    sys.stderr.flush()


def add_note(report: Capture, text: str) -> None:
    if text not in report.notes:
        report.notes.append(text)
        say(text)


def add_to_journal(word: str) -> None:
    journal = Path(os.environ.get(JOURNAL_VARIABLE, ""))
    if journal.is_file():
        with journal.open("a") as file:
            file.write(word + "\n")


def short_path(path: Path | str) -> str:
    """Relative, if it is within the working folder."""
    relative = os.path.relpath(path)
    if relative.startswith(".."):
        return str(path)
    return f"./{relative}" if relative.startswith("-") else relative


def command_text(arguments: list[str]) -> str:
    """A checkout's launcher says how it was called."""
    return shlex.join([os.environ.get("KERNFUZZ_COMMAND", "kernfuzz"), *arguments])
