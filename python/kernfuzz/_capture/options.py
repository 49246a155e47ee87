"""What the user has asked of a capture."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

MAX_BYTES = 256 << 20


@dataclass(frozen=True)
class Options:
    folder: Path
    calls: int
    shapes: bool
    max_bytes: int
    rerun: bool

    def __post_init__(self) -> None:
        """A bad folder is told now, and not when the model has failed hours later."""
        for name in ("calls", "max_bytes"):
            value = getattr(self, name)
            if not isinstance(value, int) or value < 0:
                raise ValueError(f"{name} must be a whole number, and not negative: {value!r}")
        nearest = next(path for path in (self.folder, *self.folder.parents) if path.exists())
        if not nearest.is_dir():
            raise NotADirectoryError(f"cannot capture into {self.folder}: {nearest} is a file")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise PermissionError(f"cannot capture into {self.folder}: {nearest} is read-only")
