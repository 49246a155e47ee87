"""The decorator, and the declaration that it makes."""

from __future__ import annotations

import math
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Any, Literal, TypeVar, Union

from ._errors import Refusal, TargetError
from ._parameters import (
    MAIN_INPUTS,
    Parameters,
    check_features,
    features_of,
    read_parameters,
    unknown_name,
)

Function = TypeVar("Function", bound=Callable[..., Any])
Op = Literal["attention", "softmax", "layer_norm", "rms_norm", "group_norm"]
Alignment = Literal["top_left", "bottom_right"]
Excuse = Union[type[BaseException], str]

_LAYOUTS = {
    "attention": ("BHLD", "BLHD", "LBHD", "LHBD", "HBLD", "HLBD"),
    "group_norm": ("channels_first", "channels_last"),
}


@dataclass(frozen=True)
class Target:
    name: str
    op: str
    function: Callable[..., Any]
    parameters: Parameters
    framework: str
    layout: str | None
    alignments: list[str]
    options: dict[str, dict[str, Any]]  # the value for each word that a case may hold
    refuses: list[Excuse]
    jit: bool
    devices: list[str]
    names_devices: bool  # whether its declaration gave them
    declaration: dict[str, Any]
    file: str  # where it was declared
    on_import: bool  # whether importing that file declares it again
    launches_triton: bool = False  # known once it has been loaded
    launches_cuda: bool = False  # likewise

    def is_refusal(self, error: BaseException) -> bool:
        return isinstance(error, Refusal) or any(
            re.search(excuse, str(error)) if isinstance(excuse, str) else isinstance(error, excuse)
            for excuse in self.refuses
        )


declared: list[Target] = []


def _listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, (str, type)) else list(value)


def _choices(kind: str, values: Any, known: Sequence[str]) -> list[str]:
    for value in _listed(values):
        if value not in known:
            raise unknown_name(kind, value, known)
    return _listed(values)


def _devices(devices: str | Sequence[str] | None, framework: str) -> list[str]:
    if devices is None:
        return ["gpu", "cpu"]
    if "emulated" in _listed(devices) and framework != "torch":
        raise TargetError("only a PyTorch target can be emulated")
    return _choices("device", devices, ["gpu", "emulated", "cpu"])


def _excuses(refuses: Excuse | Sequence[Excuse]) -> list[Excuse]:
    for excuse in _listed(refuses):
        if isinstance(excuse, str):
            re.compile(excuse)
        elif not (isinstance(excuse, type) and issubclass(excuse, BaseException)):
            raise TargetError(f"refuses: {excuse!r} is neither an exception class nor a pattern")
    return _listed(refuses)


def _option_words(values: Sequence[Any]) -> dict[str, Any]:
    return {str(v).lower() if isinstance(v, bool) else str(v): v for v in _listed(values)}


def _plain(value: Any) -> Any:
    """As JSON can hold it: infinities are words there, and tuples and ranges are lists."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple, range)):
        return [_plain(item) for item in value]
    if isinstance(value, (int, str)) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(value)


def _with_signature(target: Target) -> dict[str, Any]:
    """The declaration, with what the function's parameters imply."""
    declaration, parameters = target.declaration, target.parameters
    takes, requires = features_of(target.op, parameters)
    takes += declaration["takes"]
    requires += declaration["requires"]
    if "causal" in parameters:
        takes += [f"causal_{alignment}" for alignment in target.alignments]
    if declaration["backward"]:
        takes.append("some_gradients")
    check_features(target.op, parameters, takes + requires)
    if {"causal_top_left", "causal_bottom_right"}.intersection(takes + requires).difference(
        f"causal_{alignment}" for alignment in target.alignments
    ):
        raise TargetError('say how its causal mask is aligned with causal="..."')
    result = {**declaration, "takes": sorted(set(takes)), "requires": sorted(set(requires))}
    if target.op.endswith("_norm") and "eps" not in parameters:
        result["excludes"] = [*result["excludes"], ["eps"]]
    if target.op == "group_norm" and "groups" not in parameters:
        result["sizes"] = {"groups": 1, **result["sizes"]}
    return result


def _declaring_file() -> tuple[str, bool]:
    """The file of the decorator's caller, and whether that file's top level is running."""
    frame: FrameType | None = sys._getframe(2)
    assert frame is not None
    file = frame.f_code.co_filename
    while frame and (frame.f_code.co_filename, frame.f_code.co_name) != (file, "<module>"):
        frame = frame.f_back
    return file, frame is not None


def target(
    op: Op,
    *,
    dtypes: str | Sequence[str] = ("fp32",),
    framework: Literal["torch", "jax", "numpy"] = "torch",
    name: str | None = None,
    layout: str | None = None,
    causal: Alignment | Sequence[Alignment] = "top_left",
    backward: bool | Sequence[str] | None = None,
    lse: bool = False,
    takes: Sequence[str] = (),
    requires: Sequence[str] = (),
    excludes: Sequence[Sequence[str]] = (),
    sizes: Mapping[str, int | Sequence[int] | Mapping[str, int]] | None = None,
    options: Mapping[str, Sequence[Any]] | None = None,
    precision: Mapping[str, int | str] | None = None,
    conventions: Mapping[str, str | float | Sequence[str]] | None = None,
    promises: Sequence[str] = (),
    versions: Mapping[str, str] | None = None,
    refuses: Excuse | Sequence[Excuse] = (),
    devices: str | Sequence[str] | None = None,
    jit: bool = True,
) -> Callable[[Function], Function]:
    """Declares a function as a target, and returns it unchanged.

    Its parameters are named as a case's tensors and params are, and say what it takes. A tensor
    with no default is in every call. It returns `out`, `(out, lse)` or a dict of results.

    layout: the order of its dimensions, such as "BLHD" or "channels_last".
    causal: how its causal mask is aligned. `causal` is then a bool; with both, a word or None.
    backward: whether gradients are checked, or whose. The default is True, but for NumPy.
    refuses: exception classes, or patterns of messages, with which it rejects an input.
    devices: where it can run, the best first: "gpu", "emulated" or "cpu".
    jit: whether a JAX function and its backward pass are compiled as one, where they can be.

    The other keywords are the keys of a declaration: see docs/targets.md.
    """
    if callable(op):
        raise TargetError('name the op, as in @kernfuzz.target("rms_norm")')
    _choices("op", op, list(MAIN_INPUTS))
    _choices("framework", framework, ["torch", "jax", "numpy"])
    if layout is not None and op not in _LAYOUTS:
        raise TargetError(f"{op} has no layouts")
    _choices("layout", layout or (), _LAYOUTS.get(op, ()))
    if framework == "numpy" and backward:
        raise TargetError("NumPy has no gradients, so it takes no backward")
    if backward is None:
        backward = framework != "numpy"
    words = {option: _option_words(values) for option, values in (options or {}).items()}
    declaration = {
        "op": op,
        "dtypes": _listed(dtypes),
        "backward": backward if isinstance(backward, bool) else _listed(backward),
        "lse": lse,
        "takes": _listed(takes),
        "requires": _listed(requires),
        "excludes": [_listed(names) for names in _listed(excludes)],
        "sizes": sizes or {},
        "options": {option: list(values) for option, values in words.items()},
        "precision": precision or {},
        "conventions": conventions or {},
        "promises": _listed(promises),
        "versions": {key: str(version) for key, version in (versions or {}).items()},
    }

    def declare(function: Function) -> Function:
        file, on_import = _declaring_file()
        made = Target(
            name=name or str(getattr(function, "__name__", type(function).__name__)),
            op=op,
            function=function,
            parameters=read_parameters(function, op, words),
            framework=framework,
            layout=layout,
            alignments=_choices("alignment", causal, ["top_left", "bottom_right"]),
            options=words,
            refuses=_excuses(refuses),
            jit=jit,
            devices=_devices(devices, framework),
            names_devices=devices is not None,
            declaration=_plain(declaration),
            file=file,
            on_import=on_import,
        )
        made.declaration.update(_with_signature(made))
        declared.append(made)
        return function

    return declare
