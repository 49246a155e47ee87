"""`kernfuzz capture` puts a link to this folder first on PYTHONPATH, so each Python runs this."""

import atexit
import importlib
import json
import os
import runpy
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

_FOLDER = Path(__file__).parent  # a link
_PACKAGE = Path(os.readlink(_FOLDER)).parents[1]  # noqa: PTH115 (Python may be older than 3.9)


class _OwnPackage:
    """`import kernfuzz` gives this package, so that the program's own targets are watched. The
    folder above it may be another interpreter's site-packages, and so is not put on the path."""

    @staticmethod
    def find_spec(name: str, *_: object) -> Any:
        if name != "kernfuzz":
            return None
        return spec_from_file_location(name, _PACKAGE / "__init__.py")


def _start() -> None:
    options = json.loads(os.environ["KERNFUZZ_CAPTURE"])
    try:
        capture = importlib.import_module("kernfuzz").capture(**options)
        capture.__enter__()
    except Exception as error:  # The program must not fail in its `import torch`.
        sys.stderr.write(f"kernfuzz: nothing is watched in {sys.executable}: {error}\n")
    else:
        atexit.register(capture.__exit__, None, None, None)


def _run_the_hidden_one() -> None:
    later = sys.path[sys.path.index(str(_FOLDER)) + 1 :]
    sys.path.remove(str(_FOLDER))
    spec = PathFinder.find_spec(__name__, later)
    if spec is not None and spec.loader is not None:
        sys.modules[__name__] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[__name__])


_run_the_hidden_one()
if sys.version_info >= (3, 9) and "KERNFUZZ_CAPTURE" in os.environ:
    sys.meta_path.insert(0, _OwnPackage)
    # By its path, so that a process with no PyTorch imports nothing of ours.
    runpy.run_path(str(_PACKAGE / "_emulator/imports.py"))["after_import"]("torch", _start)
