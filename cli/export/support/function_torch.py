"""For a test of a PyTorch function."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import torch

# An exported test has its own definition of this.
DEVICE = ""


# == torch.make_input
def make_input(
    values: Any, dtype: str, shape: Any, order: Any = None, strides: Any = None, offset: int = 0
) -> torch.Tensor:
    """`order` permutes it into the function's layout. With `strides`, its gaps hold NaN."""
    tensor = torch.tensor(values).to(getattr(torch, dtype)).view(shape)
    tensor = tensor.permute(order or list(range(len(shape))))
    if strides is None:
        return tensor.clone(memory_format=torch.contiguous_format).to(DEVICE)
    size = offset + 1 + sum((n - 1) * step for n, step in zip(tensor.shape, strides))
    memory = torch.empty(size, dtype=tensor.dtype, device=DEVICE)
    if tensor.is_floating_point() and size < 1 << 26:
        memory.fill_(math.nan)
    stored = tensor[tuple(slice(None if step else 1) for step in strides)]
    memory.as_strided(stored.shape, strides, offset).copy_(stored)
    return memory.as_strided(tensor.shape, strides, offset).detach()


# == torch.view_of
def view_of(tensor: torch.Tensor, shape: list[int], strides: list[int]) -> torch.Tensor:
    return tensor.as_strided(shape, strides)


# == torch.Overwritable
class Overwritable(torch.autograd.Function):
    """The same memory, as if an earlier layer had computed it: a leaf cannot be overwritten."""

    forward = staticmethod(lambda ctx, leaf: leaf.detach())
    backward = staticmethod(lambda ctx, gradient: gradient)


# == torch.poisoned_memory
@contextlib.contextmanager
def poisoned_memory() -> Iterator[None]:
    """In this mode `torch.empty` gives NaNs, so a result that is never written shows every time."""
    was_on, threads = torch.are_deterministic_algorithms_enabled(), torch.get_num_threads()
    torch.set_num_threads(1)  # With more, a long sum is split in other places.
    only_warned = torch.is_deterministic_algorithms_warn_only_enabled()
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(was_on, warn_only=only_warned)
        torch.set_num_threads(threads)


# == torch.add_gradients
def add_gradients(
    results: dict[str, Any], inputs: dict[str, Any], upstream: dict[str, Any]
) -> None:
    """Adds those of the inputs, and as "parameters" those of all other leaves, such as weights."""
    outputs = {name: results[name] for name in upstream if results[name].requires_grad}
    nodes = [output.grad_fn for output in outputs.values() if output.grad_fn]
    for node in nodes:  # which grows
        nodes += {parent for parent, _ in node.next_functions if parent} - set(nodes)
    leaves = [node.variable for node in nodes if hasattr(node, "variable")]
    others = [leaf for leaf in leaves if all(leaf is not tensor for tensor in inputs.values())]
    for leaf in others:
        leaf.grad = None
    torch.autograd.backward([*outputs.values()], [upstream[n].to(t) for n, t in outputs.items()])
    for name, tensor in inputs.items():
        # The function may have made a parameter of an input. No gradient at all means zero.
        copies = [p for p in others if tensor.grad is None and torch.equal(p.to(tensor), tensor)]
        gradient = (copies[0] if copies else tensor).grad
        results[f"grad_{name}"] = torch.zeros_like(tensor) if gradient is None else gradient
    gradients = [leaf.grad.cpu().flatten() for leaf in others if leaf.grad is not None]
    # These have no expected value, and the right one may well not fit FP16.
    limited = [g.clamp(-65504, 65504) if g.dtype == torch.float16 else g for g in gradients]
    results["parameters"] = torch.cat([torch.zeros(0), *limited])


# == torch.values_of
def values_of(tensor: torch.Tensor, dtype: str = "float64", order: Any = None) -> list[float]:
    """Rounded to `dtype`. `order` permutes it from the function's layout."""
    tensor = tensor.detach().cpu().to(getattr(torch, dtype))
    values: list[float] = (tensor.permute(order) if order else tensor).double().flatten().tolist()
    return values


# == torch.code_values
def bytes_of(tensor: torch.Tensor) -> list[int]:
    codes: list[int] = tensor.cpu().contiguous().view(torch.uint8).flatten().tolist()
    return codes
