"""PyTorch. On a CPU the function gets views of the harness's memory; gradients are autograd's."""

from __future__ import annotations

import importlib
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import cache, partial
from typing import Any

import torch

from .._call import Call, Results
from .._errors import BadResult, Refusal
from .torch_allocator import poisoned_gpu_allocations
from .torch_emulated import device_view, result_on_host
from .torch_gradients import other_leaves, parameter_names, standing_for
from .torch_in_place import overwritable, place_of, was_hidden_from_autograd, watch_gradients
from .torch_memory import (
    DeviceInput,
    copied_whole,
    poisoned_cpu_allocations,
    shared_view,
    to_storage,
)

# The first backward pass would import this. That takes a second in each forked worker.
with suppress(ImportError):
    importlib.import_module("torch.fx.experimental.symbolic_shapes")

Tensors = dict[str, Any]


def versions() -> dict[str, str]:
    return {"torch": str(torch.__version__)}


def gpu_name() -> str | None:
    return str(torch.cuda.get_device_name()) if torch.cuda.is_available() else None


def gpu_works() -> bool:
    try:
        torch.cuda.synchronize()
    except RuntimeError:
        return False
    return True


@cache
def _keep_compiling() -> None:
    """After eight variants of a function, torch.compile would quietly run it uncompiled."""
    for limit in ("cache_size_limit", "accumulated_cache_size_limit"):
        if hasattr(torch._dynamo.config, limit):
            setattr(torch._dynamo.config, limit, 1 << 20)


def _timed(call: Call, device: str, work: Callable[[Any], Any], argument: Any) -> Any:
    """A GPU is timed by its own clock, and has finished on every stream when this returns."""
    if device != "gpu":
        began = time.perf_counter()
        result = work(argument)
        call.seconds += time.perf_counter() - began
        return result
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    result = work(argument)
    end.record()
    torch.cuda.synchronize()
    call.seconds += start.elapsed_time(end) / 1000
    return result


def _finite_where_overflowed(gradient: Any) -> Any:
    """A parameter's gradient has no oracle, and the right value may well not fit FP16."""
    if gradient.dtype != torch.float16:
        return gradient
    limit = torch.finfo(torch.float16).max
    return gradient.clamp(-limit, limit)


def _zero_gradient(call: Call, tensors: Tensors, name: str) -> Any:
    """To autograd, no gradient means zero."""
    over = call.in_place.get(f"grad_{name}")
    return tensors[over].detach().zero_() if over else torch.zeros_like(tensors[name])


def _differentiable(call: Call, tensors: Tensors, returned: Tensors) -> tuple[list[Any], list[Any]]:
    """The outputs that carry a gradient, and their upstream gradients.

    One that carries none adds nothing to the gradients. That is right if it depends on no input
    that is differentiated, and otherwise the oracle finds them wrong.
    """
    outputs, upstream = [], []
    for name, gradient in call.upstream().items():
        output, given = returned[name], tensors[gradient]
        if output.requires_grad and not (call.in_place and was_hidden_from_autograd(output)):
            outputs.append(output)
            upstream.append(given if given.dtype is output.dtype else given.to(output.dtype))
    return outputs, upstream


def _backward(call: Call, tensors: Tensors, returned: Tensors, device: str) -> Tensors:
    outputs, upstream = _differentiable(call, tensors, returned)
    if not outputs:
        if returned["out"].any():
            raise Refusal("its result has no gradient; if that is meant, declare backward=False")
        return {f"grad_{name}": _zero_gradient(call, tensors, name) for name in call.gradients}
    leaves = other_leaves(outputs, tensors)
    for leaf in leaves:
        leaf.grad = None
    in_place = watch_gradients(call, tensors) if call.in_place else {}
    # Unlike autograd.grad, this also works through reentrant checkpointing.
    _timed(call, device, partial(torch.autograd.backward, outputs), upstream)
    names = parameter_names(call.target.function, returned) if leaves else {}
    gradients = {}
    for name in call.gradients:
        gradient = in_place.get(f"grad_{name}", tensors[name].grad)
        if gradient is None:
            source = standing_for(tensors[name], name, leaves, names)
            leaves = [leaf for leaf in leaves if leaf is not source]
            missing = source is None or source.grad is None
            gradient = _zero_gradient(call, tensors, name) if missing else source.grad
        gradients[f"grad_{name}"] = gradient
    for index, leaf in enumerate(leaves):
        name = f"grad_{names.get(id(leaf), f'parameter_{index}')}"
        if leaf.grad is not None:
            unique = name if name not in gradients else f"{name}_{index}"
            gradients[unique] = _finite_where_overflowed(leaf.grad)
    return gradients


def _collect(call: Call, returned: Tensors) -> Results:
    results = Results()
    for name, value in returned.items():
        if name in call.outputs:
            results.outputs[name] = to_storage(value, call.outputs[name].dtype)
        elif torch.is_tensor(value):
            results.extras[name] = to_storage(value, "fp32")
    return results


def _run(call: Call, device: str) -> Results:
    copies = {}
    if device == "gpu":
        copies = {
            name: DeviceInput(b, "cuda", call.ends_at_guard, exact=bool(call.sanitizer))
            for name, b in call.inputs.items()
        }
        tensors = {name: copy.tensor for name, copy in copies.items()}
    elif device == "emulated":
        tensors = {
            name: device_view(name, b, call.ends_at_guard, name in call.in_place.values())
            for name, b in call.inputs.items()
        }
    else:
        tensors = {name: shared_view(b, call.ends_at_guard) for name, b in call.inputs.items()}
    for name in call.gradients:
        tensors[name].requires_grad = True
    if "torch._dynamo" in sys.modules:
        _keep_compiling()
    # To initcheck, poison would be data.
    leaves_unwritten = call.sanitizer == "initcheck"
    # The emulator poisons its own memory.
    needs_poison = not leaves_unwritten and device != "emulated"
    poisoned = poisoned_gpu_allocations if device == "gpu" else poisoned_cpu_allocations
    with poisoned() if needs_poison else nullcontext():
        handed = overwritable(call, tensors) if call.in_place else tensors
        returned = _timed(call, device, call.invoke, handed)
        for name, value in returned.items():
            if not isinstance(value, (torch.Tensor, torch.nn.Module)):
                raise BadResult(
                    f"it returned {type(value).__name__} for {name}, not a torch tensor"
                )
        if call.gradients:
            returned.update(_backward(call, tensors, returned, device))
    if call.in_place:
        call.check_in_place(returned, tensors, place_of)
    for copy in copies.values():
        copy.copy_back()
    if device == "emulated":
        torch.cuda.synchronize()
        return _collect(call, {name: result_on_host(name, v) for name, v in returned.items()})
    if leaves_unwritten:
        returned = {name: copied_whole(value) for name, value in returned.items()}
    return _collect(call, returned)


def run(call: Call, device: str) -> Results:
    if device == "emulated":
        # The emulator runs one kernel at a time, so a thread for the backward pass only costs time.
        with torch.autograd.set_multithreading_enabled(False):
            return _run_in_its_mode(call, device)
    return _run_in_its_mode(call, device)


def _run_in_its_mode(call: Call, device: str) -> Results:
    if not call.params["inference"] and torch.is_grad_enabled():
        return _run(call, device)
    with torch.inference_mode() if call.params["inference"] else torch.enable_grad():
        return _run(call, device)
