"""Sees the gradients that one call is given, and those that it makes.

A tensor's own hook would see the sum over all its users. Giving the call aliases of its inputs
would change the order of that sum, and so its rounding. So the graph is left as it is, and the
hooks go on the call's own nodes.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NamedTuple

import torch

from .watcher import Tensors

# It is given the gradients of some inputs and the upstream gradients, each by its tensor's name.
Listener = Callable[[Tensors, Tensors], None]

_LeafNode = torch._C._functions.AccumulateGrad


class Boundary(NamedTuple):
    """Where the graph stood before a call."""

    first_node: int  # the sequence number of the next node to be made
    # The inputs' names: by node and output number, or for a leaf by its id.
    inputs: dict[object, str]


def boundary_of(inputs: Tensors) -> Boundary | None:
    """None if the call will have no backward pass."""
    names: dict[object, str] = {}
    for name, tensor in inputs.items():
        if (node := tensor.grad_fn) is not None:
            names.setdefault((node, tensor.output_nr), name)
        elif tensor.requires_grad:
            names.setdefault(id(tensor), name)
    if not names or not torch.is_grad_enabled():
        return None
    return Boundary(torch._C._autograd._get_sequence_nr(), names)


class _Hooks:
    """It holds no node and no output, which would keep the graph alive."""

    __slots__ = ("_listener", "_upstream", "_waiting")

    def __init__(self, listener: Listener, waiting: int) -> None:
        self._listener: Listener | None = listener
        self._waiting = waiting
        self._upstream: Tensors = {}

    def before(self, output: str, number: int, copy: bool, gradients: tuple[Any, ...]) -> None:
        if self._listener is not None and gradients[number] is not None:
            gradient = gradients[number].detach()
            self._upstream[output] = gradient.clone() if copy else gradient

    def after(
        self,
        exits: dict[int, str],
        outputs: dict[int, str],
        made: tuple[Any, ...],
        given: tuple[Any, ...],
    ) -> None:
        """The dicts name those of the node's gradients that are the whole call's too."""
        if self._listener is None:
            return
        for number, name in outputs.items():
            if given[number] is not None:
                self._upstream[name] = given[number]
        self._listener({name: made[edge] for edge, name in exits.items()}, self._upstream)
        self._waiting -= 1
        # The graph lives as long as the loss does, and must not keep the call's tensors so long.
        if self._waiting == 0:
            self._listener, self._upstream = None, {}


def _walk(boundary: Boundary, roots: list[Any]) -> tuple[dict[Any, dict[int, str]], set[Any]]:
    """For each of the call's nodes, its edges to the inputs; and the edges within the call."""
    nodes, seen, inner_edges = list(roots), set(roots), set()
    exits: dict[Any, dict[int, str]] = {}
    for node in nodes:  # which grows
        for index, edge in enumerate(node.next_functions):
            if (parent := edge[0]) is None:
                continue
            is_leaf = type(parent) is _LeafNode
            if name := boundary.inputs.get(id(parent.variable) if is_leaf else edge):
                exits.setdefault(node, {})[index] = name
            elif not is_leaf and parent._sequence_nr() >= boundary.first_node:
                inner_edges.add(edge)
                if parent not in seen:
                    seen.add(parent)
                    nodes.append(parent)
    return exits, inner_edges


def watch_gradients(
    boundary: Boundary, outputs: Tensors, overwritten: Collection[str], listener: Listener
) -> None:
    """`overwritten` names the upstream gradients that the backward pass writes over."""
    roots: dict[Any, dict[int, str]] = {}
    for name, tensor in outputs.items():
        if (node := tensor.grad_fn) is not None and node._sequence_nr() >= boundary.first_node:
            roots.setdefault(node, {})[tensor.output_nr] = name
    exits, inner_edges = _walk(boundary, list(roots))
    hooks = _Hooks(listener, len(exits))
    for node, own in roots.items():
        for number, name in list(own.items()):
            copy = f"grad_{name}" in overwritten
            # What reaches an output that the call itself uses is partly the call's own work.
            if (node, number) in inner_edges:
                del own[number]
            # A fused operator is one node, and then one hook sees all its gradients.
            elif copy or node not in exits or len(roots) > 1:
                node.register_prehook(partial(hooks.before, own.pop(number), number, copy))
    for node, own in exits.items():
        node.register_hook(partial(hooks.after, own, roots.get(node, {})))
