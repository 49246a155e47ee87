"""Tells whether a target's code leads to CUDA code: compiled, or compiled when it is called."""

from __future__ import annotations

import ctypes
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

from . import _reach, _shared_objects
from ._shared_objects import has_device_code, holds
from ._target import Target

_GPU_LIBRARIES = re.compile(r"(flashinfer|cutlass|quack|flash_attn\.cute|tilelang)(\.|$)")
_BUILDER = re.compile(r"(torch\.utils\.)?cpp_extension$|tvm_ffi(\.cpp.*)?$|(.*/)?nvcc( |$)")
_CUDA_SOURCE = re.compile(r"^cuda_(sources|files)$|\.cu( |$)|__global__")


def _module_of(value: Any) -> str:
    """Itself, or the one that defines it or its class."""
    if issubclass(type(value), ModuleType):
        return str(object.__getattribute__(value, "__dict__").get("__name__"))
    return str(_reach.home_of(value) or type(value).__module__)


def _words(code: CodeType) -> Iterator[str]:
    """Its names and strings, among which are the keywords of its calls."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _words(constant)
        else:
            items = constant if isinstance(constant, (tuple, frozenset)) else [constant]
            yield from (item for item in items if isinstance(item, str))


def _words_by_package(values: Sequence[Any]) -> dict[str, set[str]]:
    """With the strings in their global variables. The user's own files are the package ""."""
    words: dict[str, set[str]] = defaultdict(set)
    for function in values:
        module = _module_of(function)
        package = module.partition(".")[0]
        if type(function) is not FunctionType or package == "tvm_ffi":
            continue
        if _reach.is_followed(module):
            own = words[package if _reach.is_installed(module) else ""]
            for word in _words(function.__code__):
                value: Any = function.__globals__.get(word)
                items = value if type(value) in (list, tuple) else [value]
                own.update(str(i) for i in items if issubclass(type(i), (str, PurePath)))
                own.update((word, _module_of(value)))
    return words


def _builds_cuda(words: set[str]) -> bool:
    """Or loads a library of it by its path."""
    return (any(map(_BUILDER.match, words)) and any(map(_CUDA_SOURCE.search, words))) or any(
        has_device_code(word) for word in words if word.endswith(".so")
    )


def _file_of(value: Any) -> str:
    """The shared object that it is, or is from; or else a file of no interest."""
    kind = type(value)
    if kind is BuiltinFunctionType:
        return _shared_objects.file_of_function(value)
    if issubclass(kind, ctypes.CDLL):
        return _shared_objects.file_named(str(value._name))
    if issubclass(kind, ctypes._CFuncPtr):  # type: ignore[attr-defined]
        return _shared_objects.file_at(ctypes.cast(value, ctypes.c_void_p).value or 0)
    # Cython's and nanobind's functions are of types that many modules share.
    named = kind.__name__ in ("cython_function_or_method", "nb_func")
    module = sys.modules.get(value.__module__ if named else _module_of(value))
    if issubclass(kind, ModuleType):
        module = value
    return str(object.__getattribute__(module, "__dict__").get("__file__")) if module else ""


def _calls_tvm_ffi_kernel(words: set[str]) -> bool:
    """Its modules do not tell their files, so those are found by the functions that they export."""
    exports = {
        file: set(re.findall(r"\0__tvm_ffi_([^_]\w*)", _shared_objects.dynamic_names(file)))
        for file in _shared_objects.loaded()
    }
    named = [file for file, functions in exports.items() if functions & words]
    return any(map(has_device_code, named or filter(exports.get, exports)))


def _calls_cuda_operator(values: Sequence[Any], words: dict[str, set[str]]) -> bool:
    """One with no CPU kernel, and with a CUDA kernel or one for all devices from a CUDA library."""
    torch: Any = sys.modules.get("torch")
    if torch is None:
        return False
    held = {v._qualified_op_name for v in values if type(v) is torch._ops.OpOverloadPacket}
    spaces = {v.name for v in values if type(v) is torch._ops._OpNamespace}
    overloads = defaultdict(list)
    for overload in torch._C._dispatch_get_all_op_names():
        overloads[overload.partition(".")[0]].append(overload)
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    for operator, all_of_it in overloads.items():
        space, _, name = operator.partition("::")
        # Libraries keep tables of ATen's operators, which they do not call.
        callers = [words.get("", set())] if space == "aten" else words.values()
        named = any(name in own and (space in own or space in spaces) for own in callers)
        if not (named or (operator in held and space != "aten")):
            continue
        if any(has_kernel(overload, "CPU") for overload in all_of_it):
            continue
        computed = torch._C._dispatch_has_computed_kernel_for_dispatch_key
        if any(has_kernel(o, "CUDA") and not computed(o, "CPU") for o in all_of_it):
            return True
        files = filter(has_device_code, _shared_objects.loaded() if space != "aten" else ())
        if any(holds(file, space) and holds(file, name) for file in files):
            return True
    return False


def leads_to_cuda(target: Target) -> bool:
    values = _reach.reach_of(target).values
    modules = set(map(_module_of, values))
    if any(map(_GPU_LIBRARIES.match, modules)):
        return True
    words = _words_by_package(values)
    holds_tvm_ffi = any(module.partition(".")[0] == "tvm_ffi" for module in modules)
    return (
        any(map(has_device_code, set(map(_file_of, values))))
        or any(map(_builds_cuda, words.values()))
        or (holds_tvm_ffi and _calls_tvm_ffi_kernel(set().union(*words.values())))
        or _calls_cuda_operator(values, words)
    )
