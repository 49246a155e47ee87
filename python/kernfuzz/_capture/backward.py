"""Sees the gradients that one call is given, and those that it makes.

A tensor's own hook would see the sum over all its users. Giving the call aliases of its inputs
would change the order of that sum, and so its rounding. So the graph is left as it is, and the
hooks go on the call's own nodes.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from .watcher import Tensors

# It is given an input's name, its gradient, and the upstream gradients by their outputs' names.
Listener = Callable[[str, Any, Tensors], None]


@dataclass(frozen=True)
class Boundary:
    """Where the graph stood before a call."""

    first_node: int  # the sequence number of the next node to be made
    computed: dict[tuple[Any, int], str]  # the inputs that are results of a node
    leaves: dict[int, str]  # the others, by id

    def input_at(self, node: Any, number: int) -> str | None:
        return self.computed.get((node, number)) or self.leaves.get(
            id(getattr(node, "variable", 0))
        )

    def is_earlier(self, node: Any) -> bool:
        return hasattr(node, "variable") or node._sequence_nr() < self.first_node


def boundary_of(inputs: Tensors) -> Boundary | None:
    """None if the call will have no backward pass."""
    wanted = [(name, tensor) for name, tensor in reversed(inputs.items()) if tensor.requires_grad]
    if not wanted or not torch.is_grad_enabled():
        return None
    computed = {(t.grad_fn, t.output_nr): name for name, t in wanted if t.grad_fn is not None}
    leaves = {id(t): name for name, t in wanted if t.grad_fn is None}
    return Boundary(torch._C._autograd._get_sequence_nr(), computed, leaves)


class _Hooks:
    """It holds no node and no output, which would keep the graph alive."""

    def __init__(self, listener: Listener, waiting: int) -> None:
        self._listener: Listener | None = listener
        self._waiting = waiting
        self._upstream: Tensors = {}

    def before(self, output: str, number: int, copy: bool, gradients: tuple[Any, ...]) -> None:
        if self._listener is not None and gradients[number] is not None:
            gradient = gradients[number].detach()
            self._upstream[output] = gradient.clone() if copy else gradient

    def after(self, exits: dict[int, str], gradients: tuple[Any, ...], _: object) -> None:
        for edge, name in exits.items():
            if self._listener is not None and gradients[edge] is not None:
                self._listener(name, gradients[edge], self._upstream)
        self._waiting -= 1
        # The graph lives as long as the loss does, and must not keep the call's tensors so long.
        if self._waiting == 0:
            self._listener, self._upstream = None, {}


def watch_gradients(
    boundary: Boundary, outputs: Tensors, overwritten: Collection[str], listener: Listener
) -> None:
    """`overwritten` names the upstream gradients that the backward pass writes over."""
    outputs = {name: t for name, t in outputs.items() if t.grad_fn is not None}
    nodes = list({t.grad_fn: None for t in outputs.values() if not boundary.is_earlier(t.grad_fn)})
    roots, seen, inner_edges = set(nodes), set(nodes), set()
    exits: dict[Any, dict[int, str]] = {}
    for node in nodes:  # which grows
        for edge, (parent, number) in enumerate(node.next_functions):
            if parent is None:
                continue
            if name := boundary.input_at(parent, number):
                exits.setdefault(node, {})[edge] = name
            elif not boundary.is_earlier(parent):
                inner_edges.add((parent, number))
                if parent not in seen:
                    seen.add(parent)
                    nodes.append(parent)
    hooks = _Hooks(listener, len(exits))
    for name, tensor in outputs.items():
        # What reaches an output that the call itself uses is partly the call's own work.
        if tensor.grad_fn in roots and (tensor.grad_fn, tensor.output_nr) not in inner_edges:
            copy = f"grad_{name}" in overwritten
            tensor.grad_fn.register_prehook(partial(hooks.before, name, tensor.output_nr, copy))
    for node, own in exits.items():
        node.register_hook(partial(hooks.after, own))
