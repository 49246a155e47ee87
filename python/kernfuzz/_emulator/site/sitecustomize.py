"""`kernfuzz emulate` puts this folder first on PYTHONPATH, so that each interpreter runs this."""

import importlib
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType


def _set_up() -> None:
    # Under another name and without its __init__, since the program may have a kernfuzz of its own.
    package = sys.modules["_kernfuzz"] = ModuleType("_kernfuzz")
    package.__path__ = [str(Path(__file__).parents[2])]
    importlib.import_module("_kernfuzz._emulator.libraries").set_up()
    importlib.import_module("_kernfuzz._emulator.builds").keep_packages_apart()


def _run_the_hidden_one() -> None:
    others = [folder for folder in sys.path if Path(folder) != Path(__file__).parent]
    spec = PathFinder.find_spec(__name__, others)
    if spec is not None and spec.loader is not None:
        sys.modules[__name__] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[__name__])


if sys.version_info >= (3, 9):  # noqa: UP036
    _set_up()
_run_the_hidden_one()
