"""Runs a function just before or just after a module is imported."""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any


class _Finder:
    def __init__(self, name: str, action: Callable[[], None], first: bool = False) -> None:
        self._name, self._action, self._first = name, action, first
        self._searching = False

    def _act(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)
            self._action()

    def find_spec(self, name: str, *others: Any) -> ModuleSpec | None:
        if name != self._name or self._searching:
            return None
        self._searching = True
        try:
            spec = find_spec(name)
        finally:
            self._searching = False
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_act(module: ModuleType) -> None:
            if self._first:
                self._act()
            execute(module)
            self._act()

        spec.loader.exec_module = execute_and_act  # type: ignore[method-assign]
        return spec


def after_import(name: str, action: Callable[[], None]) -> None:
    if name in sys.modules:
        action()
    else:
        sys.meta_path.insert(0, _Finder(name, action))


def before_import(name: str, action: Callable[[], None]) -> None:
    if name not in sys.modules:
        sys.meta_path.insert(0, _Finder(name, action, first=True))
