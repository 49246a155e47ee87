"""One call, between the harness's terms and the function's."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ._buffer import Array, Buffer, contiguous_strides
from ._errors import BadResult, Refusal
from ._parameters import MAIN_INPUTS
from ._target import Target

_LAID_OUT = ("q", "k", "v", "x", "out", "grad_out", "grad_q", "grad_k", "grad_v", "grad_x")


@dataclass
class Results:
    """Each is in the storage of its dtype."""

    outputs: dict[str, Array] = field(default_factory=dict)
    extras: dict[str, Array] = field(default_factory=dict)


class Call:
    """`inputs` and `params` are as in a request of the worker protocol."""

    def __init__(
        self,
        target: Target,
        inputs: Mapping[str, Buffer],
        params: Mapping[str, Any],
        gradients: list[str],
        ends_at_guard: bool = False,
    ) -> None:
        self.target = target
        self.params = params
        self.gradients = gradients
        self.ends_at_guard = ends_at_guard
        self.sanitizer = ""  # the tool of the compute-sanitizer that watches it, if any
        self.seconds = 0.0
        self.specialisations: set[str] = set()  # of the kernels that it has launched
        self.compile_seconds = 0.0
        self._given = inputs
        self._main = inputs[MAIN_INPUTS[target.op][0]]
        self.dtype = self._main.dtype
        self.inputs = inputs
        if target.layout or "mask" in inputs or (target.op == "attention" and "bias" in inputs):
            self.inputs = {name: self._as_taken(name, buffer) for name, buffer in inputs.items()}
        self.values = self._values()

    def _order(self, name: str, rank: int) -> list[int]:
        """The case's dimension for each of the function's."""
        layout = self.target.layout
        if name in _LAID_OUT and layout == "channels_last" and rank > 2:
            return [0, *range(2, rank), 1]
        if name in _LAID_OUT and layout and self.target.op == "attention" and rank == 4:
            return ["BHLD".index(letter) for letter in layout]
        return list(range(rank))

    def _as_taken(self, name: str, buffer: Buffer) -> Buffer:
        if name == "mask" or (name == "bias" and self.target.op == "attention"):
            return buffer.with_rank(len(self._main.shape))
        order = self._order(name, len(buffer.shape))
        if order == sorted(order):
            return buffer
        taken = buffer.permuted(order)
        if buffer.is_contiguous():
            return taken._replace(strides=contiguous_strides(taken.shape))
        return taken

    @contextmanager
    def laid_out(self) -> Iterator[None]:
        """A contiguous input is contiguous in the function's layout too.

        It is rearranged where it lies, and put back afterwards, so that it keeps its guards and
        the harness sees any change to it.
        """
        moved = []
        for name, given in self._given.items():
            order = self._order(name, len(given.shape))
            if order != sorted(order) and given.is_contiguous():
                moved.append((given.permuted(order).array(), self.inputs[name].array()))
        for given_array, taken_array in moved:
            taken_array[...] = given_array.copy()
        try:
            yield
        finally:
            for given_array, taken_array in moved:
                given_array[...] = taken_array.copy()

    def _lengths(self, side: str) -> Array:
        if side == "k" and "seqused_k" in self._given:
            return self._given["seqused_k"].array()
        if f"cu_seqlens_{side}" in self._given:
            return np.diff(self._given[f"cu_seqlens_{side}"].array())
        return np.array(self._given[side].shape[2:3])

    def _attention_values(self) -> dict[str, Any]:
        causal = None if self.params["causal"] == "none" else self.params["causal"]
        window = (self.params["window_left"], self.params["window_right"])
        alignments = self.target.alignments
        positional = window != (-1, -1) or "alibi_slopes" in self._given
        if positional and causal is None and "top_left" not in alignments:
            queries, keys = self._lengths("q"), self._lengths("k")
            if not np.all(queries == keys):
                raise Refusal("a window or ALiBi with Lq != Lk is top-left unless it is causal")
        values = {"causal": causal if len(alignments) > 1 else causal is not None, "window": window}
        for side in ("q", "k"):
            if f"max_seqlen_{side}" in self.target.parameters:
                values[f"max_seqlen_{side}"] = int(self._lengths(side).max(initial=0))
        return values

    def _values(self) -> dict[str, Any]:
        """The arguments that are not tensors."""
        values = dict(self.params)
        if self.target.op == "attention":
            values.update(self._attention_values())
        for name, words in self.target.options.items():
            values[name] = words[values[name]]
        return {name: values[name] for name in self.target.parameters if name in values}

    def invoke(self, tensors: Mapping[str, Any]) -> dict[str, Any]:
        """Calls the function, and returns its results by name."""
        known = {**tensors, **self.values}
        positional, named = [], {}
        for name, parameter in self.target.parameters.items():
            value = known.get(
                name, None if parameter.default is parameter.empty else parameter.default
            )
            if parameter.kind is parameter.KEYWORD_ONLY:
                named[name] = value
            else:
                positional.append(value)
        return self._by_name(self.target.function(*positional, **named))

    def _by_name(self, returned: Any) -> dict[str, Any]:
        names = ["out", "lse"] if self.target.declaration["lse"] else ["out"]
        if isinstance(returned, Mapping):
            results = dict(returned)
        elif isinstance(returned, (tuple, list)):
            if len(returned) != len(names):
                raise BadResult(f"it returned {len(returned)} values, not {' and '.join(names)}")
            results = dict(zip(names, returned))
        else:
            results = {"out": returned}
        for name in names:
            result = results.get(name)
            if not hasattr(result, "shape"):
                raise BadResult(f"it returned {type(result).__name__} for {name}, not a tensor")
            shape = tuple(results[name].shape)
            if shape != self._shape_of(name):
                raise BadResult(f"{name} has shape {list(shape)}, not {list(self._shape_of(name))}")
        return results

    def _shape_of(self, name: str) -> tuple[int, ...]:
        if self.target.op != "attention":
            return self.inputs["x"].shape
        if name == "out":
            return self.inputs["q"].shape[:-1] + self.inputs["v"].shape[-1:]
        shape = self._main.shape
        return shape[:-1] if len(shape) == 4 else (shape[1], shape[0])

    def output_dtypes(self) -> dict[str, str]:
        dtypes = {"out": self.dtype}
        if self.target.declaration["lse"]:
            dtypes["lse"] = "fp32"
        return {**dtypes, **{f"grad_{name}": self.inputs[name].dtype for name in self.gradients}}

    def in_case_layout(self, results: Results) -> Results:
        outputs = results.outputs
        if self.target.layout:
            for name, array in outputs.items():
                outputs[name] = array.transpose(np.argsort(self._order(name, array.ndim)))
        if "grad_bias" in outputs:
            outputs["grad_bias"] = outputs["grad_bias"].reshape(self._given["bias"].shape)
        return results

    @contextmanager
    def timed(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - start
