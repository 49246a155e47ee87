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
    Parameters,
    check_features,
    features_of,
    pinned_params,
    read_parameters,
    unknown_name,
)
from ._schema import Op, all_ops

Function = TypeVar("Function", bound=Callable[..., Any])
Alignment = Literal["top_left", "bottom_right"]
Excuse = Union[type[BaseException], str]
Quantize = Mapping[str, Union[str, float]]


@dataclass(frozen=True)
class Target:
    name: str
    op: Op
    function: Callable[..., Any]
    parameters: Parameters
    outputs: list[str]  # those that it writes, in the op's order
    in_place: dict[str, str]
    framework: str
    layout: str | None
    out_layout: str | None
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
on_declared: Callable[[Target], None] | None = None  # A capture sets it while it runs.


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


def _written_outputs(op: Op, declaration: Mapping[str, Any]) -> list[str]:
    usual = [name for name, row in op.outputs.items() if row["presence"] == "by_default"]
    listed = _choices("output", declaration.get("outputs", usual), list(op.outputs))
    return [
        name
        for name, row in op.outputs.items()
        if row["presence"] == "always"
        or (name == op.scales and "quantize" in declaration)
        or (declaration.get("lse", name in listed) if row["is_lse"] else name in listed)
    ]


def _check_framework(framework: str, backward: object, in_place: object) -> None:
    _choices("framework", framework, ["torch", "jax", "numpy"])
    if framework == "numpy" and backward:
        raise TargetError("NumPy has no gradients, so it takes no backward")
    if framework == "jax" and in_place:
        raise TargetError("a JAX array cannot be overwritten, so it takes no in_place")
    if not isinstance(in_place, Mapping):
        raise TargetError("in_place is a dict, from each result to the input that it overwrites")


def _layouts(
    op: Op, layout: str | None, out_layout: str | None, in_place: Mapping[str, str]
) -> tuple[str | None, str | None]:
    """Both are None, or neither is. An op's first layout is that of its cases."""
    if layout is None and out_layout is None:
        return None, None
    if not op.layouts:
        raise TargetError(f"{op.name} has no layouts")
    layout = next(iter(op.layouts)) if layout is None else layout
    out_layout = layout if out_layout is None else out_layout
    _choices("layout", [layout, out_layout], list(op.layouts))
    if out_layout != layout and ("out" in in_place or "grad_out" in in_place.values()):
        raise TargetError("what is written in place has its input's layout, and no out_layout")
    return layout, out_layout


def _with_signature(target: Target) -> dict[str, Any]:
    """The declaration, with what the function's parameters imply."""
    op, declaration, parameters = target.op, target.declaration, target.parameters
    takes, requires = features_of(op, parameters)
    op.hooks.adjust_features(target, takes, requires)
    takes.update(declaration["takes"], ["some_gradients"] if declaration["backward"] else [])
    requires.update(declaration["requires"])
    check_features(op, parameters, takes | requires)
    for name in target.outputs:
        if (needed := op.outputs[name]["needs"]) and needed not in parameters:
            raise TargetError(f'to give "{name}" it needs the parameter "{needed}"')
    excludes, sizes = pinned_params(op, parameters)
    return {
        **declaration,
        "takes": sorted(takes),
        "requires": sorted(requires),
        "excludes": [*declaration["excludes"], *excludes],
        "sizes": {**sizes, **declaration["sizes"]},
    }


def _declaring_file() -> tuple[str, bool]:
    """The file of the decorator's caller, and whether that file's top level is running."""
    frame: FrameType | None = sys._getframe(2)
    assert frame is not None
    file = frame.f_code.co_filename
    while frame and (frame.f_code.co_filename, frame.f_code.co_name) != (file, "<module>"):
        frame = frame.f_back
    return file, frame is not None


def target(
    op: str,
    *,
    dtypes: str | Sequence[str] = ("fp32",),
    q_dtypes: str | Sequence[str] = (),
    kv_dtypes: str | Sequence[str] = (),
    framework: Literal["torch", "jax", "numpy"] = "torch",
    name: str | None = None,
    layout: str | None = None,
    out_layout: str | None = None,
    out_dtype: str | None = None,
    causal: Alignment | Sequence[Alignment] = "top_left",
    backward: bool | Sequence[str] | None = None,
    outputs: str | Sequence[str] | None = None,
    in_place: Mapping[str, str] | None = None,
    quantize: Quantize | Sequence[Quantize] | None = None,
    lse: bool | None = None,
    takes: Sequence[str] = (),
    requires: Sequence[str] = (),
    excludes: Sequence[Sequence[str]] = (),
    sizes: Mapping[str, int | Sequence[int] | Mapping[str, int]] | None = None,
    options: Mapping[str, Sequence[Any]] | None = None,
    preset: str | None = None,
    precision: Mapping[str, float | str] | None = None,
    conventions: Mapping[str, str | float | Sequence[str]] | None = None,
    promises: Sequence[str] = (),
    versions: Mapping[str, str] | None = None,
    refuses: Excuse | Sequence[Excuse] = (),
    devices: str | Sequence[str] | None = None,
    architectures: str | Sequence[str] | None = None,
    jit: bool = True,
) -> Callable[[Function], Function]:
    """Declares a function as a target, and returns it unchanged.

    Its parameters are named as a case's tensors and params are, and say what it takes. A tensor
    with no default is in every call. It returns `out`, a dict of results, or a tuple of its
    outputs in the order that `kernfuzz ops` shows.

    layout: the order of its dimensions, such as "BLHD" or "channels_last".
    out_layout, out_dtype: those of `out`, if they are not its inputs'.
    causal: how its causal mask is aligned. `causal` is then a bool; with both, a word or None.
    backward: whether gradients are checked, or whose. The default is True, but for NumPy and codes.
    outputs: those that it gives besides `out`, such as "residual_out" and "rstd".
    in_place: the input that each result is written over. Such a result need not be returned.
    quantize: how `out` is stored as codes, such as {"format": "nvfp4"}; or a list of such ways.
    refuses: exception classes, or patterns of messages, with which it rejects an input.
    devices: where it can run, the best first: "gpu", "emulated" or "cpu".
    architectures: the GPUs that it needs, the best first, such as "sm_90".
    jit: whether a JAX function and its backward pass are compiled as one, where they can be.

    The other keywords are the keys of a declaration: see docs/targets.md.
    """
    if callable(op):
        raise TargetError(f"name the op, as in @kernfuzz.target({next(iter(all_ops()))!r})")
    _choices("op", [op], list(all_ops()))
    schema = all_ops()[op]
    _check_framework(framework, backward, in_place or {})
    layout, out_layout = _layouts(schema, layout, out_layout, in_place or {})
    if backward is None:
        backward = framework != "numpy" and quantize is None
    words = {option: _option_words(values) for option, values in (options or {}).items()}
    declaration = {
        "op": op,
        "dtypes": _listed(dtypes),
        **({"q_dtypes": _listed(q_dtypes)} if q_dtypes else {}),
        **({"kv_dtypes": _listed(kv_dtypes)} if kv_dtypes else {}),
        "backward": backward if isinstance(backward, bool) else _listed(backward),
        **({} if outputs is None else {"outputs": _listed(outputs)}),
        **({} if lse is None else {"lse": lse}),
        **({} if quantize is None else {"quantize": quantize}),
        "in_place": in_place or {},
        "takes": _listed(takes),
        "requires": _listed(requires),
        "excludes": [_listed(names) for names in _listed(excludes)],
        "sizes": sizes or {},
        "options": {option: list(values) for option, values in words.items()},
        **({} if out_dtype is None else {"out_dtype": out_dtype}),
        **({} if preset is None else {"preset": preset}),
        "precision": precision or {},
        "conventions": conventions or {},
        "promises": _listed(promises),
        **({} if architectures is None else {"architectures": _listed(architectures)}),
        "versions": {key: str(version) for key, version in (versions or {}).items()},
    }

    def declare(function: Function) -> Function:
        file, on_import = _declaring_file()
        made = Target(
            name=name or str(getattr(function, "__name__", type(function).__name__)),
            op=schema,
            function=function,
            parameters=read_parameters(function, schema, words),
            outputs=_written_outputs(schema, declaration),
            in_place=dict(in_place or {}),
            framework=framework,
            layout=layout,
            out_layout=out_layout,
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
        if on_declared is not None:
            on_declared(made)
        return function

    return declare
