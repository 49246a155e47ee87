"""What the names of a function's parameters declare."""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

from ._errors import TargetError

# For each op: the inputs that every function takes, ...
MAIN_INPUTS = {
    "attention": ("q", "k", "v"),
    "softmax": ("x",),
    "layer_norm": ("x",),
    "rms_norm": ("x",),
    "group_norm": ("x",),
}


def _same(*names: str) -> dict[str, str]:
    return {name: name for name in names}


# ... the tensors that a case may lack, each with the feature that brings it, ...
_ROW_NORM_TENSORS = _same("weight", "bias", "residual", "mod_scale", "mod_shift")
_TENSORS = {
    "attention": {
        **_same("key_mask", "mask", "bias", "alibi_slopes", "sinks", "seqused_k"),
        "cu_seqlens_q": "packed",
        "cu_seqlens_k": "packed",
        "page_table": "paged",
    },
    "softmax": _same("mask"),
    "layer_norm": _ROW_NORM_TENSORS,
    "rms_norm": _ROW_NORM_TENSORS,
    "group_norm": _same("weight", "bias"),
}

# ... and the values that every case has. Those that are no feature map to "".
_ROW_NORM_VALUES = {"eps": "", **_same("weight_offset", "inference")}
_VALUES = {
    "attention": {
        **_same("scale", "window", "softcap", "inference"),
        "causal": "",
        "max_seqlen_q": "",
        "max_seqlen_k": "",
        "mask_encoding": "",
    },
    "softmax": {**_same("axis", "log", "inference"), "mask_encoding": ""},
    "layer_norm": _ROW_NORM_VALUES,
    "rms_norm": _ROW_NORM_VALUES,
    "group_norm": {"eps": "", "groups": "", "inference": "inference"},
}

Parameters = Mapping[str, inspect.Parameter]


def unknown_name(kind: str, name: object, known: Collection[str]) -> TargetError:
    close = difflib.get_close_matches(str(name), known, n=1)
    hint = f' (did you mean "{close[0]}"?)' if close else ""
    return TargetError(f'unknown {kind} "{name}"{hint}; there are {", ".join(known)}')


def read_parameters(function: Callable[..., Any], op: str, options: Collection[str]) -> Parameters:
    """An unknown name is an error even with a default: `epsilon=1e-6` would fail every case."""
    if isinstance(function, type):
        raise TargetError(f"{function.__name__} is a class; declare a function that calls it")
    try:
        # A module's own signature is (*args, **kwargs).
        parameters = inspect.signature(getattr(function, "forward", function)).parameters
    except (TypeError, ValueError) as error:
        raise TargetError(f"{error}; wrap it in a function with named parameters") from None
    known = [*MAIN_INPUTS[op], *_TENSORS[op], *_VALUES[op]]
    for option in options:
        if option in (*known, "grad_out", "mask_encoding", "window_left", "window_right"):
            raise TargetError(f'the option "{option}" has a name that {op} uses')
        if option not in parameters:
            raise TargetError(f'the option "{option}" is not one of its parameters')
    for name, parameter in parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise TargetError(f'"{parameter}" does not say what it takes; name each parameter')
        if name not in known and name not in options:
            raise unknown_name(f"{op} parameter", name, known)
    for name in MAIN_INPUTS[op]:
        if name not in parameters:
            raise TargetError(f'it lacks the parameter "{name}", which all {op} targets have')
    for name, needed in [("page_table", "seqused_k"), ("cu_seqlens_k", "cu_seqlens_q")]:
        if name in parameters and needed not in parameters:
            raise TargetError(f'the parameter "{name}" needs "{needed}" too')
    return parameters


def features_of(op: str, parameters: Parameters) -> tuple[list[str], list[str]]:
    """The features that it takes, and those that it requires: its tensors with no default."""
    features = {**_TENSORS[op], **_VALUES[op]}
    takes = [features[name] for name in parameters if features.get(name)]
    requires = [
        _TENSORS[op][name]
        for name, parameter in parameters.items()
        if name in _TENSORS[op] and parameter.default is parameter.empty
        # Paged KV brings its own lengths, and those do not count as the feature.
        if name != "seqused_k" or "page_table" not in parameters
    ]
    return takes, requires


def check_features(op: str, parameters: Parameters, features: Collection[str]) -> None:
    """A function that is never told of a feature would be blamed for ignoring it."""
    needs = [(feature, name) for name, feature in {**_TENSORS[op], **_VALUES[op]}.items()]
    needs += [("causal_top_left", "causal"), ("causal_bottom_right", "causal")]
    for feature, name in needs:
        optional = name == "inference" or (
            name == "cu_seqlens_k" and "unequal_lengths" not in features
        )
        if feature in features and name not in parameters and not optional:
            raise TargetError(f'to take "{feature}" it needs the parameter "{name}"')
