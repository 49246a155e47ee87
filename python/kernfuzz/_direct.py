"""Calls a target on one case in this process, with no harness."""

from __future__ import annotations

import json
import math
import mmap
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from . import _devices
from ._buffer import (
    GAP_POISON,
    NO_RESERVE,
    STORAGE,
    UNWRITTEN,
    Array,
    Buffer,
    contiguous_strides,
    decode,
    encode,
    extent,
)
from ._call import Call
from ._emulator import api, stand_in
from ._emulator.api import Emulation, raise_if_stopped
from ._errors import Refusal, TargetError
from ._load import load_target, target_of
from ._new_process import call_in_new_process
from ._program import ask
from ._target import Target

_MAX_POISONED_BYTES = 1 << 26


def _buffer(values: Array, dtype: str, strides: Any = None, offset: int = 0) -> Buffer:
    strides = tuple(strides or contiguous_strides(values.shape))
    size = (offset + extent(values.shape, strides)) * STORAGE[dtype].itemsize
    # Mapped memory is aligned, and costs nothing where a huge stride skips it.
    pages = mmap.mmap(
        -1, (size // mmap.PAGESIZE + 1) * mmap.PAGESIZE, mmap.MAP_PRIVATE | NO_RESERVE
    )
    buffer = Buffer(dtype, values.shape, strides, offset, np.frombuffer(pages, np.uint8))
    if size <= _MAX_POISONED_BYTES:
        buffer.memory.view(np.uint16)[...] = GAP_POISON
    buffer.array()[...] = encode(values, dtype)
    return buffer


def _outline(target: Target, case: Mapping[str, Any]) -> dict[str, Any]:
    """A case file with the shapes and parameters of `case`, and zeros for its values."""
    tensors = {}
    for name, tensor in case["tensors"].items():
        if "values" not in tensor:
            raise ValueError(f'tensors.{name} has no "values"')
        tensors[name] = {"shape": tensor["shape"], "runs": [[math.prod(tensor["shape"]), 0]]}
        if "dtype" in tensor and name not in target.op.masks:
            tensors[name]["dtype"] = tensor["dtype"]
    how = dict(case.get("call", {}))
    if "grad_out" not in tensors or how.get("inference"):
        how["gradients"] = []
    # An exported test may make a malformed call, to see it refused.
    outline = {"format": 1, "expect": "error", "op": case["op"], "dtype": case["dtype"]}
    return {**outline, "params": case.get("params", {}), "tensors": tensors, "call": how}


@lru_cache(maxsize=64)
def _described(request: str) -> Mapping[str, Any]:
    described: Mapping[str, Any] = json.loads(ask(["ops", "--call"], request))
    return described


def _input(
    target: Target, case: Mapping[str, Any], name: str, described: Mapping[str, Any]
) -> Buffer:
    dtype, shape = (described["inputs"][name][key] for key in ("dtype", "shape"))
    if name in target.op.params:
        return _buffer(np.reshape(described["inputs"][name]["values"], shape), dtype)
    # Only an upstream gradient can be missing.
    tensor = case["tensors"].get(name) or {"values": np.zeros(shape)}
    values = np.asarray(tensor["values"], np.int32 if dtype == "int32" else np.float32)
    values, encoding = values.reshape(shape), described["params"]["mask_encoding"]
    if name in target.op.masks and encoding == "additive":
        values = np.where(values != 0, 0, -np.inf)
    elif name in target.op.masks:
        values = (values != 0) == (encoding == "allowed")
    strides = described["inputs"][name].get("strides") or tensor.get("strides") or ()
    if 0 in strides and name in target.in_place.values():
        strides = ()  # Elements that share an address cannot each be overwritten.
    return _buffer(values, dtype, strides, case.get("call", {}).get("offsets", {}).get(name, 0))


def _call_of(target: Target, case: Mapping[str, Any]) -> Call:
    """The program works out the defaults, the gradients and the outputs, as for a worker."""
    request = {"declaration": target.declaration, "case": _outline(target, case)}
    described = _described(json.dumps(request, default=lambda value: np.asarray(value).tolist()))
    inputs = {name: _input(target, case, name, described) for name in described["inputs"]}
    outputs = {
        name: Buffer(output["dtype"], tuple(output["shape"]), (), 0, np.empty(0, np.uint8))
        for name, output in described["outputs"].items()
    }
    return Call(target, inputs, outputs, described["params"], views=described["views"])


def _placed(target: str | Callable[..., Any], device: str | None) -> tuple[Target, str]:
    if not isinstance(target, str):
        (chosen,) = _devices.prepare([target_of(target)], device)
        return chosen, _devices.choose_device(chosen, device)
    # Importing the file here would build its extensions for a GPU.
    if device == "emulated" and stand_in.torch_has_cuda() and not stand_in.is_loaded():
        raise _devices.NeedsStandIn
    return load_target(target, device)


def _label_of(target: str | Callable[..., Any]) -> str:
    if isinstance(target, str):
        return target
    declared = target_of(target)
    if not declared.on_import:
        raise TargetError(
            f"{declared.name} is emulated in a new process, so importing its file must declare it"
        )
    return f"{declared.file}:{declared.name}"


def call(
    target: str | Callable[..., Any],
    case: Mapping[str, Any],
    device: str | None = None,
    arch: str | None = None,
) -> dict[str, Array]:
    """Runs a target on one case, as the harness would, and returns its results as FP32 arrays.

    `target` is a declared function, "FILE.py[:name]" or the name of a ready-made target. `case` is
    as in a case file, with the "values" of every tensor. Without `grad_out` there is no backward
    pass. The function's exceptions pass through, and a declared one becomes a `Refusal`.

    `arch` is as `--arch`. To be emulated on another GPU than sm_80, or under a PyTorch that has
    CUDA, the call is made in a new process.
    """
    if arch is not None and device not in (None, "emulated"):
        raise TargetError(f"arch says which GPU to emulate, so it does not go with {device=}")
    if arch is not None and arch != api.gpu().arch:
        return call_in_new_process(_label_of(target), case, arch)
    try:
        chosen, place = _placed(target, "emulated" if arch else device)
    except _devices.NeedsStandIn:
        return call_in_new_process(_label_of(target), case, arch)
    if arch is None and place == "emulated" and "architectures" in chosen.declaration:
        return call(target, case, place, chosen.declaration["architectures"][0])
    if case["op"] != chosen.op.name:
        raise Refusal(f"it does not take {case['op']} cases")
    made = _call_of(chosen, case)
    emulation = Emulation(UNWRITTEN)
    try:
        results = _devices.run(made, place, emulation)
    except Exception as error:
        raise_if_stopped(emulation.report or {})
        if isinstance(error, Refusal) or not chosen.is_refusal(error):
            raise
        raise Refusal(str(error)) from error
    report = emulation.report or {}
    raise_if_stopped(report)
    substitute = _devices.host_substitute(chosen, emulation) or report.get("host_only")
    # For an empty output, a GPU would have no kernel to run either.
    if substitute and all(output.size for output in results.outputs.values()):
        raise TargetError(substitute)
    outputs = {name: decode(a, made.outputs[name].dtype) for name, a in results.outputs.items()}
    return {**{name: decode(array, "fp32") for name, array in results.extras.items()}, **outputs}
