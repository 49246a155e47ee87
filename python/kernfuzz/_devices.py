"""Chooses the device of each target, and runs its calls there."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import replace

from . import _build_errors, _cuda_code, _frameworks, _triton
from ._call import Call, Results
from ._emulator import api, libraries, stand_in
from ._emulator.api import Emulation
from ._errors import TargetError
from ._target import Target


class NeedsStandIn(TargetError):
    """It could be emulated in a process that had not yet imported PyTorch."""


def prepare(targets: Sequence[Target], device: str | None) -> list[Target]:
    """Adds what only their code tells: whether they launch kernels, and their autotuners."""
    prepared = []
    for target in _triton.prepare(targets, device):
        if not target.names_devices and target.framework == "torch":
            if device != "cpu" and not target.launches_triton:
                target = replace(target, launches_cuda=_cuda_code.leads_to_cuda(target))
            if target.launches_triton or target.launches_cuda:
                target = replace(target, devices=["gpu", "emulated", "cpu"])
        prepared.append(target)
    return prepared


def _require_emulator(target: Target) -> None:
    if target.framework != "torch":
        raise TargetError("only a PyTorch target can be emulated")
    if stand_in.is_loaded():
        return
    if not target.launches_triton and stand_in.torch_has_cuda():
        api.library()
        raise NeedsStandIn("PyTorch was imported before the emulator")
    if target.launches_cuda:
        raise TargetError(
            f"it calls CUDA code, and {_build_errors.NO_CUDA}, and --device cpu gives the target "
            "CPU tensors"
        )
    if not target.launches_triton:
        raise TargetError(
            f"it launches no Triton kernel, and the PyTorch of {sys.executable} has no CUDA, so "
            "it has nothing to emulate; --python picks another interpreter"
        )
    if obstacle := _triton.obstacle():
        raise TargetError(obstacle)


def choose_device(target: Target, wanted: str | None) -> str:
    """What runs on a GPU runs on the emulator too. Unless it says so, that is its last choice."""
    possible = [*target.devices, *(["emulated"] if "gpu" in target.devices else [])]
    if wanted is not None and wanted not in possible:
        place = "the emulated device" if wanted == "emulated" else f"a {wanted.upper()}"
        raise TargetError(f"it does not run on {place}")
    no_gpu = ""
    for device in [wanted] if wanted else possible:
        if device == "emulated":
            try:
                _require_emulator(target)
            except TargetError as error:
                raise type(error)(f"{no_gpu}; {error}" if no_gpu else str(error)) from None
        elif device == "gpu" and (
            stand_in.is_loaded() or _frameworks.framework_of(target).gpu_name() is None
        ):
            no_gpu = f"{target.framework} finds no GPU"
            continue
        return device
    raise TargetError(no_gpu)


def host_substitute(target: Target, emulation: Emulation) -> str | None:
    """Why a call says nothing of a GPU, if what it was to test was computed on the host."""
    report = emulation.report or {}
    computed = [name for name in report.get("on_host", []) if name.startswith("aten::")]
    own = [name for name in computed if any(part in name for part in target.op.aten_operators)]
    if not own:
        return None
    return (
        f"this PyTorch has no PTX for {own[0]}, so that was computed on the host; "
        + libraries.WHERE_TO_GET_PTX
    )


def run(call: Call, device: str, emulation: Emulation) -> Results:
    """`emulation` is used on the emulated device, and then has its report."""
    try:
        return _run(call, device, emulation)
    except Exception as error:
        _build_errors.raise_if_from_cuda_build(error)
        raise


def _run(call: Call, device: str, emulation: Emulation) -> Results:
    if device == "cpu":
        return _triton.run_on_cpu(call)
    with _triton.watching(call):
        if device == "gpu":
            return _frameworks.run(call, device)
        with emulation.session(call.target.name):
            if not stand_in.is_loaded():
                return _triton.run_with_cpu_tensors(call, emulation)
            return _frameworks.run(call, device)
