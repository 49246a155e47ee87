"""For a test of a Python function."""

import functools
import gc
import importlib
import importlib.util
import os
import sys
from pathlib import Path
from typing import Any
from unittest import mock

# An exported test has its own definition of this.
TARGET = ""


# == load_target
@functools.lru_cache
def load_target() -> Any:
    """Imports the function's file. `@kernfuzz.target` there gets a stand-in that only notes it."""
    label = os.environ.get("KERNFUZZ_TARGET") or str(Path(__file__).resolve().parent / TARGET)
    file, _, name = label.rpartition(".py:")
    path, functions = Path(f"{file}.py").resolve(), {}

    def target(op: str, name: str = "", **declaration: Any) -> Any:
        def note(function: Any) -> Any:
            functions[name or getattr(function, "__name__", type(function).__name__)] = function
            return function

        return note

    root, package = path.parent, ""
    while (root / "__init__.py").exists():
        root, package = root.parent, f"{root.name}.{package}"
    sys.path += [str(root), str(path.parent)]
    spec = importlib.util.spec_from_file_location(f"{package}{path.stem}_under_test", path)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if "kernfuzz" not in sys.modules and importlib.util.find_spec("kernfuzz") is None:
        sys.modules["kernfuzz"] = mock.MagicMock(Refusal=type("Refusal", (Exception,), {}))
    with mock.patch.object(importlib.import_module("kernfuzz"), "target", target):
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    if isinstance(sys.modules["kernfuzz"], mock.MagicMock):
        del sys.modules["kernfuzz"]
    return functions[name] if name in functions else getattr(module, name)


# == use_configuration
def use_configuration(kernel: str, index: int) -> None:
    """Triton's autotuner would otherwise pick the fastest, which need not be the one that fails."""
    for tuner in gc.get_objects():
        if type(tuner).__name__ == "Autotuner" and tuner.base_fn.__name__ == kernel:
            tuner.configs = [vars(tuner).setdefault("all_configs", tuner.configs)[index]]


# == by_name
def by_name(returned: Any, *orders: list[str]) -> dict[str, Any]:
    """A function returns one tensor, a dict, or a tuple in one of these orders."""
    if isinstance(returned, (tuple, list)):
        return dict(zip({len(order): order for order in orders}[len(returned)], returned))
    return dict(returned) if isinstance(returned, dict) else {"out": returned}
