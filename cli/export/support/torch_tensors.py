"""For a test that calls PyTorch."""

import math

import torch


# == grad_of
def grad_of(tensor: torch.Tensor) -> torch.Tensor:
    """To autograd, no gradient means zero."""
    return torch.zeros_like(tensor) if tensor.grad is None else tensor.grad


# == backward_from
def backward_from(outputs: list[torch.Tensor], gradients: list[torch.Tensor]) -> None:
    """An output may depend on none of the inputs whose gradients are wanted."""
    pairs = [pair for pair in zip(outputs, gradients) if pair[0].requires_grad]
    if pairs:
        torch.autograd.backward([pair[0] for pair in pairs], [pair[1] for pair in pairs])


# == strided
def strided(tensor: torch.Tensor, strides: list[int], offset: int) -> torch.Tensor:
    """A copy in this layout, with NaN in its gaps."""
    size = offset + 1 + sum(max(n - 1, 0) * step for n, step in zip(tensor.shape, strides))
    memory = tensor.new_full([size], math.nan)
    memory[torch.arange(size).as_strided(tensor.shape, strides, offset)] = tensor
    return memory.as_strided(tensor.shape, strides, offset)
