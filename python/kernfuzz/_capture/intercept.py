"""Ways to see the calls of a function, however the caller came by it.

None of them replaces an object that others may hold or compare. So a function that was imported or
stored before the capture began is seen too, and `torch.compile` compiles what it would have.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from types import CodeType, FunctionType
from typing import Any

import torch

from .._emulator.imports import after_import
from .._patching import patched

Function = Callable[..., Any]
# It is given the function and a call's arguments, and returns the function's result. The function
# has an attribute `uncompiled`, which `torch.compile` leaves alone.
Observer = Callable[[Function, tuple[Any, ...], dict[str, Any]], Any]

FORWARDER_NAME = "watched_by_kernfuzz"
_BACKENDS = ("CPU", "CUDA", "XPU", "MPS", "HPU", "XLA", "PrivateUse1")
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_set_frame_compiler = torch._C._dynamo.eval_frame.set_eval_frame


@cache
def _never_compile(code: CodeType, identity: int) -> None:
    """Equal code objects are marked one by one, so the cache goes by `identity` too."""
    after_import("torch._dynamo", lambda: sys.modules["torch._dynamo.eval_frame"].skip_code(code))


def uncompiled(function: Function) -> Function:
    """For a hook of our own, which `torch.compile` would otherwise try to compile."""

    def entry(*args: Any) -> None:
        compiler = _set_frame_compiler(None)
        try:
            function(*args)
        finally:
            _set_frame_compiler(compiler)

    _never_compile(entry.__code__, id(entry.__code__))
    return entry


def _run_with(compiler: Any, function: Function, /, *args: Any, **kwargs: Any) -> Any:
    _set_frame_compiler(compiler)
    try:
        return function(*args, **kwargs)
    finally:
        _set_frame_compiler(None)


def observed(function: Function, observer: Observer) -> Function:
    """`torch.compile` never compiles the observer, and treats the function as it did."""

    def entry(*args: Any, **kwargs: Any) -> Any:
        compiler = _set_frame_compiler(None)
        try:
            run = partial(function) if compiler is None else partial(_run_with, compiler, function)
            vars(run)["uncompiled"] = function
            return observer(run, args, kwargs)
        finally:
            _set_frame_compiler(compiler)

    _never_compile(entry.__code__, id(entry.__code__))
    # Within a function that is being compiled, this is traced in place of `entry`.
    vars(entry)["_torchdynamo_inline"] = function
    return entry


@cache
def _forwarding_code(file: str, signature: str, arguments: str, cells: str, entry: str) -> CodeType:
    source = (
        f"def outer({cells}):\n"
        f"    def {FORWARDER_NAME}{signature}:\n"
        f"        return {entry}({arguments})\n"
        # A function takes only code that has a free variable for each cell of its closure.
        f"        return [{cells}]\n"
        f"    return {FORWARDER_NAME}\n"
        f"code = outer({', '.join('0' for _ in cells.split())}).__code__\n"
    )
    scope: dict[str, Any] = {}
    # By its file, torch.compile decides whether to trace into a function.
    exec(compile(source, file, "exec"), scope)
    code: CodeType = scope["code"]
    _never_compile(code, id(code))
    return code


def _passed_on(parameter: inspect.Parameter) -> str:
    is_named = parameter.kind is parameter.KEYWORD_ONLY
    return f"{parameter.name}={parameter.name}" if is_named else str(parameter)


@contextmanager
def python_function(function: FunctionType, observer: Observer) -> Iterator[None]:
    """The function keeps its identity and its parameters, and gets code that hands each call to
    the observer. That code finds the observer under a global name of its own."""
    code, names = function.__code__, function.__globals__
    original = FunctionType(code, names, function.__name__, None, function.__closure__)
    signature = inspect.signature(original)  # It has no defaults and no annotations yet.
    original.__defaults__, original.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    entry = f"_kernfuzz_entry_{id(function)}"
    arguments = ", ".join(map(_passed_on, signature.parameters.values()))
    cells = ", ".join(code.co_freevars)
    forwarder = _forwarding_code(code.co_filename, str(signature), arguments, cells, entry)
    with ExitStack() as stack:
        names[entry] = observed(original, observer)
        stack.callback(names.pop, entry)
        # `inspect`, and so TorchScript, follows this to the true source.
        original.__annotations__ = function.__annotations__
        if vars(function).setdefault("__wrapped__", original) is original:
            stack.callback(vars(function).pop, "__wrapped__")
        stack.enter_context(patched(function, "__code__", forwarder))
        yield


def _run_composite(operator: Any, *args: Any, **kwargs: Any) -> Any:
    # A compiler that traces the operator may have a decomposition of its own.
    if torch._C._dispatch_tls_is_dispatch_key_included(torch._C.DispatchKey.PythonDispatcher):
        return operator.decompose(*args, **kwargs)
    return operator._op_dk(_COMPOSITE, *args, **kwargs)


@contextmanager
def aten_operator(operator: Any, observer: Observer) -> Iterator[list[str]]:
    """For an operator that is made of others. It is seen after autocast, and before autograd.

    Yields the devices on which it is not watched, since it has a kernel of its own there.
    """
    name = operator.name()
    has_kernel = partial(torch._C._dispatch_has_kernel_for_dispatch_key, name)
    left_out = [key for key in _BACKENDS if has_kernel(key) or has_kernel(f"Autograd{key}")]
    library = torch.library.Library("aten", "IMPL")
    entry = observed(partial(_run_composite, operator), observer)
    try:
        for key in (key for key in _BACKENDS if key not in left_out):
            library.impl(operator, entry, f"Autograd{key}")
            library.impl(operator, entry, key)  # Inference mode skips autograd.
        yield [key.lower() for key in left_out]
    finally:
        # Before 2.2 a library has no such method, and ends with its last reference.
        getattr(library, "_destroy", lambda: None)()


@contextmanager
def once_imported(module: str, action: Callable[[Any], None]) -> Iterator[None]:
    """Gives the action that module, now or when the program imports it."""
    before = list(sys.meta_path)
    after_import(module, lambda: action(sys.modules[module]))
    added = [finder for finder in sys.meta_path if finder not in before]
    try:
        yield
    finally:
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder not in added]
