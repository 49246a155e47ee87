"""What the names of a function's parameters declare."""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

from ._errors import TargetError
from ._schema import Op

Parameters = Mapping[str, inspect.Parameter]


def _optional_tensors(op: Op) -> dict[str, str | None]:
    """Those that a case may lack, each with the feature that brings it."""
    return {
        **{n: n if n in op.features else None for n in op.inputs if n not in op.data},
        **{name: row["feature"] for name, row in op.params.items() if row["type"] == "indices"},
    }


def _arguments(op: Op) -> dict[str, str | None]:
    """All that a function may ask for, each with the feature that it declares by doing so."""
    return {
        **dict.fromkeys(op.data),
        **_optional_tensors(op),
        # The keyword of that name says how it quantises, and the parameter only tells it which way.
        **{n: row["feature"] if n != "quantize" else None for n, row in op.params.items()},
        **dict.fromkeys(op.hooks.arguments),
        **dict.fromkeys(["mask_encoding"] if op.masks else []),
        "inference": "inference",
    }


def unknown_name(kind: str, name: object, known: Collection[str]) -> TargetError:
    close = difflib.get_close_matches(str(name), known, n=1)
    hint = f' (did you mean "{close[0]}"?)' if close else ""
    return TargetError(f'unknown {kind} "{name}"{hint}; there are {", ".join(known)}')


def read_parameters(function: Callable[..., Any], op: Op, options: Collection[str]) -> Parameters:
    """An unknown name is an error even with a default: `epsilon=1e-6` would fail every case."""
    if isinstance(function, type):
        raise TargetError(f"{function.__name__} is a class; declare a function that calls it")
    try:
        # A module's own signature is (*args, **kwargs).
        parameters = inspect.signature(getattr(function, "forward", function)).parameters
    except (TypeError, ValueError) as error:
        raise TargetError(f"{error}; wrap it in a function with named parameters") from None
    known = _arguments(op)
    sides = [f"{window}_{side}" for window in op.windows for side in ("left", "right")]
    for option in options:
        if option in (*known, *op.upstream.values(), *sides, "mask_encoding"):
            raise TargetError(f'the option "{option}" has a name that {op.name} uses')
        if option not in parameters:
            raise TargetError(f'the option "{option}" is not one of its parameters')
    for name, parameter in parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise TargetError(f'"{parameter}" does not say what it takes; name each parameter')
        if name not in known and name not in options:
            raise unknown_name(f"{op.name} parameter", name, known)
    for name in op.data:
        if name not in parameters:
            raise TargetError(f'it lacks the parameter "{name}", which all {op.name} targets have')
    for name, row in op.params.items():
        if name in parameters and row["comes_with"] and row["comes_with"] not in parameters:
            raise TargetError(f'the parameter "{name}" needs "{row["comes_with"]}" too')
    return parameters


def features_of(op: Op, parameters: Parameters) -> tuple[set[str], set[str]]:
    """The features that it takes, and those that it requires: its tensors with no default."""
    takes = {feature for name, feature in _arguments(op).items() if feature and name in parameters}
    requires = {
        feature
        for name, feature in _optional_tensors(op).items()
        if feature and name in parameters and parameters[name].default is inspect.Parameter.empty
    }
    return takes, requires


def check_features(op: Op, parameters: Parameters, features: Collection[str]) -> None:
    """A function that is never told of a feature would be blamed for ignoring it."""
    for name, feature in _arguments(op).items():
        optional = name == "inference" or op.hooks.may_lack(name, features)
        if feature in features and name not in parameters and not optional:
            raise TargetError(f'to take "{feature}" it needs the parameter "{name}"')


def pinned_params(op: Op, parameters: Parameters) -> tuple[list[list[str]], dict[str, int]]:
    """The `excludes` and `sizes` that keep each parameter that it lacks at its default.

    A parameter that is a feature needs neither.
    """
    lacked = {n: row for n, row in op.params.items() if n not in parameters and not row["feature"]}
    return (
        [[name] for name, row in lacked.items() if row["is_condition"]],
        {
            name: row["default"]
            for name, row in lacked.items()
            if name in op.axes and row["default"]
        },
    )
