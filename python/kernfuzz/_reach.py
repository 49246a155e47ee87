"""Finds what a function may call, such as Triton kernels, by following the names in its code."""

from __future__ import annotations

import dis
import functools
import importlib
import sys
import sysconfig
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from ._patching import is_users_module
from ._target import Target

# Whole frameworks can be reached from a function. Kernels are seldom far from it.
_MAX_OBJECTS = 20_000
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


def _is_kernel(value: object) -> bool:
    """A jitted function, or an autotuner or a heuristic around one."""
    jit = sys.modules.get("triton.runtime.jit")
    # isinstance() would ask lazy proxies for their class, and so load them.
    return jit is not None and issubclass(type(value), jit.KernelInterface)


def _file_of(module: object) -> str:
    return str(getattr(sys.modules.get(str(module)), "__dict__", {}).get("__file__") or "")


def is_installed(module: object) -> bool:
    return "-packages/" in _file_of(module)


def is_followed(module: object) -> bool:
    standard = _file_of(module).startswith(_STANDARD_LIBRARY) and not is_installed(module)
    return is_users_module(module) and not standard and module != "builtins"


@functools.cache
def _instructions(code: CodeType) -> list[dis.Instruction]:
    """Those that use a name. Disassembly is slow, and targets share most of what they reach."""
    found = [i for i in dis.get_instructions(code) if i.opcode in dis.hasname]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            found += _instructions(constant)
    return found


def _imported(instructions: list[dis.Instruction]) -> Iterator[ModuleType]:
    """The modules that it imports as it runs. If one is missing, its first call will say so."""
    for instruction in instructions:
        if instruction.opname == "IMPORT_NAME" and is_users_module(instruction.argval):
            with suppress(Exception):
                yield importlib.import_module(instruction.argval)


def _operators(names: Collection[str]) -> list[Any]:
    """The custom operators that it may call as `torch.ops.LIBRARY.NAME`."""
    defined = getattr(sys.modules.get("torch._library.custom_ops"), "OPDEFS", {})
    return [op for name, op in defined.items() if all(part in names for part in name.split("::"))]


def _named_by(function: FunctionType, file: str) -> list[Any]:
    instructions = _instructions(function.__code__)
    names = dict.fromkeys(i.argval for i in instructions)
    loads = [i.argval for i in instructions if i.opname == "LOAD_GLOBAL"]
    values: list[Any] = [function.__globals__.get(name) for name in loads]
    values += [function.__defaults__, function.__kwdefaults__]
    if "ops" in names:
        values += _operators(names)
    if function.__code__.co_filename == file:
        values += _imported(instructions)
    opened = set()
    for value in values:  # which grows
        is_module = issubclass(type(value), ModuleType)
        if is_module and id(value) not in opened and is_followed(value.__name__):
            opened.add(id(value))
            values += [vars(value)[name] for name in names if name in vars(value)]
    return values


def _neighbours(value: Any, file: str) -> list[Any]:
    kind = type(value)
    if kind is FunctionType:
        # A decorator from any library holds the user's function in its closure.
        held = []
        for cell in value.__closure__ or ():
            with suppress(ValueError):
                held.append(cell.cell_contents)
        followed = is_followed(value.__globals__.get("__name__"))
        return held + _named_by(value, file) if followed else held
    if kind in (MethodType, staticmethod, classmethod):
        return [value.__func__, getattr(value, "__self__", None)]
    if kind is functools.partial:
        return [value.func, value.args, value.keywords]
    if kind in (list, tuple, dict):
        return list(value.values() if kind is dict else value)
    if issubclass(kind, type):
        return [*vars(value).values(), *value.__bases__] if is_followed(value.__module__) else []
    is_own = is_followed(kind.__module__) and not is_installed(kind.__module__)
    if issubclass(kind, ModuleType) or not (callable(value) or is_own or kind is SimpleNamespace):
        return []
    # A module of a network, a cached function, a custom operator or an object of the user's.
    with suppress(AttributeError):
        return [kind, *object.__getattribute__(value, "__dict__").values()]
    return [getattr(value, "__self__", None)] if callable(value) else [kind]


def home_of(value: Any) -> str | None:
    """The module that defines a function or a class."""
    if type(value) is FunctionType:
        return value.__globals__.get("__name__")
    return value.__module__ if issubclass(type(value), type) else None


@dataclass
class Reach:
    kernels: list[Any] = field(default_factory=list)
    packages: set[str] = field(default_factory=set)  # whose code it calls, beyond its own file
    values: list[Any] = field(default_factory=list)  # all that it names, but numbers and strings


def reach_of(target: Target) -> Reach:
    queue: list[Any] = [target.function]
    seen, reach, own = {id(target.function)}, Reach(values=queue), home_of(target.function)
    for value in queue:  # which grows
        if (home := home_of(value)) and home != own and is_followed(home):
            reach.packages.add(home.partition(".")[0])
        if _is_kernel(value):
            reach.kernels.append(value)
        elif len(queue) < _MAX_OBJECTS:
            for neighbour in _neighbours(value, target.file):
                if id(neighbour) not in seen and type(neighbour) not in (int, float, str):
                    seen.add(id(neighbour))
                    queue.append(neighbour)
    return reach


def kernels_in(packages: Collection[str] | None) -> list[Any]:
    """Those at the top level of their imported modules; or of any module but PyTorch's own."""
    if "triton" not in sys.modules:
        return []
    values = [
        value
        for name, module in sorted(sys.modules.items())
        if (packages is None or name.partition(".")[0] in packages) and is_followed(name)
        for value in list(getattr(module, "__dict__", {}).values())
    ]
    return list({id(value): value for value in values if _is_kernel(value)}.values())
