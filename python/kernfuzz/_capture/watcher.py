"""How a function that is watched is described to a capture."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

Arguments = dict[str, Any]  # by name
Tensors = dict[str, Any]
Sizes = dict[str, int]
# The entries to keep of some dimensions, such as the batch and the heads, by their letters.
Part = Mapping[str, slice]


@dataclass(frozen=True)
class Deferred:
    """A tensor that may be too large to compute whole, such as a mask that is a function."""

    shape: tuple[int, ...]
    element_size: int
    compute: Callable[[Part], Any]


@dataclass
class OpCall:
    """A call in the terms of a case: its op's names and layout, and true for allowed."""

    tensors: Tensors
    params: dict[str, Any]
    # What `minimize` is to run: a target's name, or else the source of a file that declares one.
    target: str = "TARGET"
    target_source: str = ""
    flags: list[str] = field(default_factory=list)  # more arguments for `minimize`
    notes: list[str] = field(default_factory=list)  # what the saved call lacks


class Geometry:
    """What the dimensions of one op's tensors mean."""

    masking: Collection[str] = ()  # the inputs in which -inf means masked

    def sizes(self, call: OpCall) -> Sizes:
        """By the names of the op's axes."""
        raise NotImplementedError

    def letters(self, call: OpCall, tensor: str) -> str:
        """One for each leading dimension: along those of one letter, the call can be cut."""
        raise NotImplementedError

    def part_around(self, call: OpCall, entries: Mapping[str, int]) -> Part:
        """The least part that holds these entries, which are by letter."""
        return {letter: slice(entry, entry + 1) for letter, entry in entries.items()}

    def part_text(self, call: OpCall, part: Part) -> str:
        raise NotImplementedError

    def conditions(self, call: OpCall) -> list[str]:
        """Those that no optional tensor or parameter tells by being there."""
        return []

    def edges(self, inputs: Tensors) -> object:
        """Tells apart the calls on which a kernel is likely to skip other parts of its results."""
        return None

    def flags(self, call: OpCall) -> list[str]:
        """Those that leave `minimize` nothing to guess about the saved tensors."""
        return []


class Watcher:
    """One function. The defaults suit one whose tensors are laid out as in a case."""

    name: str
    op: str
    geometry: Geometry
    parameters: Sequence[str]  # its positional ones, in order
    tensors: Mapping[str, str]  # a case's name for each argument that may be a tensor
    overwrites: Collection[str] = ()  # the arguments and upstream gradients that it changes
    may_leave_unwritten = False
    # If so, a watched call of the same op within this one is judged too, and first.
    is_a_wrapper = False

    def inputs(self, arguments: Arguments) -> Tensors:
        found = ((name, arguments.get(own)) for own, name in self.tensors.items())
        return {name: value for name, value in found if isinstance(value, torch.Tensor)}

    def outputs(self, returned: Any, arguments: Arguments) -> Tensors:
        return {"out": returned[0] if isinstance(returned, tuple) else returned}

    def allows_minus_infinity(self, output: str, arguments: Arguments) -> bool:
        return False

    def describe(self, arguments: Arguments, autocast: Any) -> OpCall:
        """`autocast` is the dtype that was in force, or None."""
        raise NotImplementedError

    def in_case_layout(self, name: str, tensor: Any, arguments: Arguments) -> Any:
        """For an output, or a gradient of one or of an input. None if a case has no such tensor."""
        return tensor
