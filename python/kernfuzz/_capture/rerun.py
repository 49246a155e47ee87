"""Finds results that a kernel never writes.

In the model those hold whatever was in memory, which is often finite. Poisoning the model's own
memory would change its results, so the call is made again on the side, where new memory holds NaNs.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from .intercept import Function
from .values import unseen
from .watcher import Arguments, Tensors, Watcher


@contextmanager
def _poisoned_memory() -> Iterator[None]:
    """In deterministic mode, `torch.empty` gives NaNs on every device."""
    was_on = torch.are_deterministic_algorithms_enabled()
    only_warned = torch.is_deterministic_algorithms_warn_only_enabled()
    torch._C._set_deterministic_algorithms(True, warn_only=only_warned or not was_on)
    try:
        yield
    finally:
        torch._C._set_deterministic_algorithms(was_on, warn_only=only_warned)


@contextmanager
def _on_the_side(device: Any) -> Iterator[None]:
    """The model's random numbers stay as they are, and checkpointing does not see the call."""
    with ExitStack() as stack:
        devices = {} if device.type == "cpu" else {"device_type": device.type}
        stack.enter_context(torch.random.fork_rng([device] if devices else [], **devices))
        stack.enter_context(torch.autograd.graph.saved_tensors_hooks(torch.detach, lambda t: t))
        stack.enter_context(torch._C._DisableTorchDispatch())
        stack.enter_context(_poisoned_memory())
        yield


def rerun(watcher: Watcher, run: Function, arguments: Arguments) -> tuple[Tensors, Tensors]:
    """Its outputs and the gradients of its inputs, by name; and the upstream gradients."""
    with unseen():
        copies = {
            name: value.detach().requires_grad_(value.requires_grad)
            for name, value in arguments.items()
            if isinstance(value, torch.Tensor) and value.is_floating_point()
        }
    inputs = watcher.inputs(copies)
    with _on_the_side(next(iter(inputs.values())).device):
        given = {**arguments, **copies}
        given.update({name: given[name].clone() for name in watcher.overwrites if name in copies})
        outputs = watcher.outputs(run(**given), given)
        wanted = {name: tensor for name, tensor in inputs.items() if tensor.requires_grad}
        if not wanted or not outputs["out"].requires_grad:
            return outputs, {}
        upstream = torch.randn(outputs["out"].shape).to(outputs["out"])
        gradients = torch.autograd.grad(
            outputs["out"], list(wanted.values()), upstream.clone(), allow_unused=True
        )
    found = {f"grad_{name}": g for name, g in zip(wanted, gradients) if g is not None}
    return {**outputs, **found}, {"out": upstream}
