"""How a worker, in another process, can import a function of the running program."""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import Any

from .._capture.report import short_path
from .._reach import is_installed


def notes_on_importing(file: str) -> list[str]:
    """A script that trains at its top level would do so again in each worker."""
    main = getattr(sys.modules["__main__"], "__file__", None)
    if main is None or Path(main).absolute() != Path(file).absolute() or not Path(file).is_file():
        return []
    if re.search(rb"""(?m)^if __name__ == ["']__main__["']""", Path(file).read_bytes()):
        return []
    return [
        f"`minimize` imports {short_path(file)}, so first put the code that runs the model under "
        '`if __name__ == "__main__":`'
    ]


def import_of(function: Any) -> tuple[str, Path | None] | None:
    """Its module's name, and the folder that must be on the path unless the module is installed.

    None if it is not at the top level of a file.
    """
    module = sys.modules.get(getattr(function, "__module__", ""))
    file = getattr(module, "__file__", None)
    if not file or getattr(module, getattr(function, "__name__", ""), None) is not function:
        return None
    spec = getattr(module, "__spec__", None)
    name, path = spec.name if spec else Path(file).stem, Path(file).absolute()
    if not all(part.isidentifier() for part in name.split(".")):
        return None
    depth = name.count(".") + (path.stem == "__init__")
    return name, None if is_installed(function.__module__) else path.parents[depth]
