"""The gradients of a call's inputs, and of any parameters that it used."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

import torch


def other_leaves(outputs: list[Any], inputs: Mapping[str, Any]) -> list[Any]:
    """The tensors that the outputs have a gradient for, and that are no input: parameters."""
    leaves = []
    given = set(map(id, inputs.values()))
    seen = {None}
    nodes = [(output.grad_fn, 0) for output in outputs]
    for node, _ in nodes:
        if node in seen:
            continue
        seen.add(node)
        if parents := node.next_functions:
            nodes += parents
        elif (leaf := getattr(node, "variable", None)) is not None and id(leaf) not in given:
            leaves.append(leaf)
    return leaves


def parameter_names(function: Any, returned: Mapping[str, Any]) -> dict[int, str]:
    """By id, from the modules that the function returns or can see."""
    function = inspect.unwrap(function)
    seen = [function, *getattr(function, "__globals__", {}).values()]
    if inspect.isfunction(function) and function.__closure__:
        seen += inspect.getclosurevars(function).nonlocals.values()
    return {
        id(parameter): name
        for module in [*seen, *returned.values()]
        if isinstance(module, torch.nn.Module)
        for name, parameter in module.named_parameters()
    }


def standing_for(tensor: Any, name: str, leaves: list[Any], names: Mapping[int, str]) -> Any:
    """The parameter that was made from an input, which cuts the input off from its gradient."""
    alike = [leaf for leaf in leaves if leaf.shape == tensor.shape]
    for leaf in alike:
        if leaf.data_ptr() == tensor.data_ptr() and tensor.numel() > 0:
            return leaf
    equal = [leaf for leaf in alike if torch.equal(leaf.detach().to(tensor.dtype), tensor.detach())]
    named = [leaf for leaf in equal if names.get(id(leaf), "").split(".")[-1] == name]
    return named[0] if named else (equal[0] if len(equal) == 1 else None)
