"""Writes a target that calls an attention function of transformers as the model called it."""

from __future__ import annotations

import inspect
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from .._capture.shapes import DTYPE_NAMES
from .._capture.watcher import Arguments, OpCall

_TEMPLATE = """\
# Written by kernfuzz capture: this calls the attention function as the model did.
{standard_imports}from types import SimpleNamespace

import torch

import kernfuzz

{own_import}


@kernfuzz.target(
    "attention",
    dtypes=[{dtype!r}],
    out_layout="BLHD",
    causal="bottom_right",
    takes={takes!r},
    preset="transformers",
    conventions={{"mask": {encoding!r}}},
)
def captured_attention({parameters}):
    module = SimpleNamespace(
{attributes}
    )
    with torch.autocast(q.device.type, q.dtype, enabled={autocast}):
        out = {function}({arguments})[0]
    # A padded row may hold any numbers. They must be finite, since the next layer reads them.
    return {{"out": out, "out_with_padding": out}}
"""


def _literals(attributes: Mapping[str, Any]) -> dict[str, str]:
    return {
        name: repr(value)
        for name, value in attributes.items()
        if name.isidentifier() and type(value) in (bool, int, float, str, type(None))
        if not isinstance(value, float) or math.isfinite(value)
    }


def _module_attributes(function: Any, module: Any, call: OpCall) -> dict[str, str]:
    """Those that depend on the call's shapes or parameters must follow a case as it shrinks."""
    owners = [own for own in reversed(type(module).__mro__) if own is not torch.nn.Module]
    attributes = {n: value for own in (*owners, module) for n, value in vars(own).items()}
    found = _literals({n: value for n, value in attributes.items() if not n.startswith("_")})
    following = {
        "num_key_value_groups": "q.shape[1] // k.shape[1]",
        "num_key_value_heads": "k.shape[1]",
        "num_heads": "q.shape[1]",
        "head_dim": "q.shape[3]",
        **({"scaling": "scale"} if "scale" in call.params else {}),
        **({"is_causal": "causal"} if "causal" in call.params else {}),
    }
    found.update({name: value for name, value in following.items() if name in found})
    if "sinks" in call.tensors:
        found["sinks"] = "sinks"
    names = getattr(getattr(inspect.unwrap(function), "__code__", None), "co_names", ())
    if "config" in names and hasattr(module, "config"):
        used = _literals({n: getattr(module.config, n) for n in names if hasattr(module.config, n)})
        found["config"] = f"SimpleNamespace({', '.join(f'{n}={v}' for n, v in used.items())})"
    if lost := [
        n for n in names if n not in found and hasattr(module, n) and n not in vars(torch.nn.Module)
    ]:
        call.notes.append(
            f"the written target's module lacks {', '.join(lost)}; add what the function reads"
        )
    return found


def _mask_argument(call: OpCall, given: Any) -> tuple[str, str]:
    """The expression for `attention_mask`, and the encoding in which the target wants masks."""
    if "key_mask" in call.tensors:
        return f"key_mask.to({given.dtype})", "allowed"
    if "mask" not in call.tensors:
        return "None" if given is None else "bias", "allowed"
    whole = "mask.expand(len(q), -1, q.shape[2], k.shape[2])"
    if given.dtype is torch.bool:
        return whole, "allowed"
    least = float(given.min())
    if least == -math.inf:
        return f"{whole}.to({given.dtype})", "additive"
    is_least_finite = least in (0, torch.finfo(given.dtype).min)
    floor = f"torch.finfo({given.dtype}).min" if is_least_finite else repr(least)
    return f"{whole}.to({given.dtype}).clamp(min={floor})", "additive"


def _keywords(call: OpCall, arguments: Arguments) -> dict[str, str]:
    keywords = {"dropout": "0.0"} if "dropout" in arguments else {}
    for own, name in {"scaling": "scale", "softcap": "softcap", "is_causal": "causal"}.items():
        if name in call.params and own in arguments:
            keywords[own] = "softcap or None" if name == "softcap" else name
    if "window" in call.params:
        keywords["sliding_window"] = "window[0] + 1 if window[0] >= 0 else None"
    for own, name in {"position_bias": "bias", "s_aux": "sinks"}.items():
        if arguments.get(own) is not None:
            keywords[own] = name
    return keywords


def target_source(
    function: Any,
    home: tuple[str, Path | None],
    folder: Path,
    call: OpCall,
    arguments: Arguments,
    autocast: Any,
) -> str:
    """`home` is as from `import_of`, and the file will be in `folder`."""
    module, root = home
    own_import = f"from {module} import {function.__name__}"
    if root is not None:
        relative = os.path.relpath(root.resolve(), folder.resolve())
        place = f"sys.path.insert(0, str(Path(__file__).resolve().parent / {relative!r}))"
        own_import = f"{place}\n{own_import}  # noqa: E402"
    mask, encoding = _mask_argument(call, arguments.get("attention_mask"))
    keywords = [f"{name}={value}" for name, value in _keywords(call, arguments).items()]
    attributes = _module_attributes(function, arguments["module"], call)
    takes = ["unequal_lengths", "strides"]
    takes += ["gqa"] if "num_key_value_groups" in attributes else []
    takes += ["batched_mask"] if call.tensors.keys() & {"mask", "bias"} else []
    takes += ["unequal_dims"] if call.tensors["v"].shape[3] != call.tensors["q"].shape[3] else []
    return _TEMPLATE.format(
        standard_imports="" if root is None else "import sys\nfrom pathlib import Path\n",
        own_import=own_import,
        dtype=DTYPE_NAMES.get(call.tensors["q"].dtype, "fp32"),
        takes=takes,
        encoding=encoding,
        parameters=", ".join(
            [*call.tensors, *(name for name in call.params if name != "diagonal")]
        ),
        attributes="\n".join(f"        {name}={value}," for name, value in attributes.items()),
        autocast=autocast is not None,
        function=function.__name__,
        arguments=", ".join(["module", "q", "k", "v", mask, *keywords]),
    )
