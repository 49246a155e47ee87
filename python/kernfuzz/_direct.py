"""Calls a target on one case in this process, with no harness."""

from __future__ import annotations

import mmap
from collections.abc import Callable, Mapping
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
from ._emulator import stand_in
from ._emulator.api import Emulation, raise_if_stopped
from ._errors import Refusal, TargetError
from ._load import load_target, target_of
from ._new_process import call_in_new_process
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


def _inputs(case: Mapping[str, Any], encoding: str) -> dict[str, Buffer]:
    inputs = {}
    offsets = case.get("call", {}).get("offsets", {})
    for name, tensor in case["tensors"].items():
        if "values" not in tensor:
            raise ValueError(f'tensors.{name} has no "values"')
        values = np.asarray(tensor["values"], np.float32).reshape(tensor["shape"])
        dtype = tensor.get("dtype", case["dtype"])
        if name in ("mask", "key_mask") and encoding == "additive":
            values, dtype = np.where(values != 0, 0, -np.inf), case["dtype"]
        elif name in ("mask", "key_mask"):
            values, dtype = (values != 0) == (encoding == "allowed"), "bool"
        inputs[name] = _buffer(values, dtype, tensor.get("strides"), offsets.get(name, 0))
    for name in ("cu_seqlens_q", "cu_seqlens_k", "seqused_k", "page_table"):
        if name in case.get("params", {}):
            inputs[name] = _buffer(np.asarray(case["params"][name]), "int32")
    return inputs


def _params(target: Target, case: Mapping[str, Any]) -> dict[str, Any]:
    """With every default worked out, as the harness sends them."""
    given, how = case.get("params", {}), case.get("call", {})
    params: dict[str, Any] = {name: next(iter(words)) for name, words in target.options.items()}
    params.update(how.get("options", {}), inference=how.get("inference", False))
    numbers: dict[str, Any] = {}
    if target.op == "attention":
        numbers = {"scale": max(case["tensors"]["q"]["shape"][-1], 1) ** -0.5, "softcap": 0}
        params["causal"] = given.get("causal", "none")
        params["window_left"], params["window_right"] = given.get("window", (-1, -1))
    elif target.op == "softmax":
        params["axis"] = given.get("axis", -1) % len(case["tensors"]["x"]["shape"])
        params["log"] = given.get("log", False)
    else:
        numbers = {"eps": 1e-5, "weight_offset": 0}
        params["groups"] = given.get("groups", 1)
    for name, usual in numbers.items():
        params[name] = float(np.float32(given.get(name, usual)))
    return params


def _gradients(target: Target, case: Mapping[str, Any]) -> list[str]:
    how, able = case.get("call", {}), target.declaration["backward"]
    if not able or how.get("inference") or "grad_out" not in case["tensors"]:
        return []
    if able is True:
        able = (
            ["q", "k", "v"]
            if target.op == "attention"
            else set(case["tensors"]) - {"mask", "grad_out"}
        )
    return [n for n in case["tensors"] if n in able and n in how.get("gradients", able)]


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
    target: str | Callable[..., Any], case: Mapping[str, Any], device: str | None = None
) -> dict[str, Array]:
    """Runs a target on one case, as the harness would, and returns its results as FP32 arrays.

    `target` is a declared function, "FILE.py[:name]" or the name of a ready-made target. `case` is
    as in a case file, with the "values" of every tensor. Without `grad_out` there is no backward
    pass. The function's exceptions pass through, and a declared one becomes a `Refusal`.

    To be emulated under a PyTorch that has CUDA, the call is made in a new process.
    """
    try:
        chosen, place = _placed(target, device)
    except _devices.NeedsStandIn:
        return call_in_new_process(_label_of(target), case)
    if case["op"] != chosen.op:
        raise Refusal(f"it does not take {case['op']} cases")
    usual = chosen.declaration["conventions"].get("mask", "allowed")
    usual = usual if isinstance(usual, str) else usual[0]
    encoding = case.get("call", {}).get("mask_encoding", usual)
    params = {**_params(chosen, case), "mask_encoding": encoding}
    made = Call(chosen, _inputs(case, encoding), params, _gradients(chosen, case))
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
    return {name: decode(array) for name, array in {**results.extras, **results.outputs}.items()}
