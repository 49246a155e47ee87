"""One call, between the harness's terms and the function's."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ._buffer import Array, Buffer, contiguous_strides
from ._codes import is_stored_as_bits, stored_shape
from ._errors import BadResult
from ._target import Target

# The address of a framework's tensor, its dtype and its strides.
PlaceOf = Callable[[Any], tuple[int, Any, tuple[int, ...]]]


@dataclass
class Results:
    """Each is in the storage of its dtype."""

    outputs: dict[str, Array] = field(default_factory=dict)
    extras: dict[str, Array] = field(default_factory=dict)


class Call:
    """`inputs`, `outputs`, `params` and `views` are as in a request of the worker protocol.

    Of an output, only the dtype and the shape are used.
    """

    def __init__(
        self,
        target: Target,
        inputs: Mapping[str, Buffer],
        outputs: Mapping[str, Buffer],
        params: Mapping[str, Any],
        ends_at_guard: bool = False,
        views: Mapping[str, Any] | None = None,
    ) -> None:
        op = target.op
        self.target = target
        self.outputs = outputs
        self.params = params
        self.views = views or {}
        # The inputs to differentiate.
        self.gradients = [name[len("grad_") :] for name in outputs if name not in op.outputs]
        self.ends_at_guard = ends_at_guard
        self.sanitizer = ""  # the tool of the compute-sanitizer that watches it, if any
        self.seconds = 0.0
        self.specialisations: set[str] = set()  # of the kernels that it has launched
        self.compile_seconds = 0.0
        self._given = self.inputs = inputs
        if target.layout or not op.broadcast.isdisjoint(inputs):
            self.inputs = {name: self._as_taken(name, buffer) for name, buffer in inputs.items()}
        # From each result that is written in place to its input. In a call that is malformed on
        # purpose, the two may not fit.
        self.in_place = target.in_place and {
            name: over
            for name, over in target.in_place.items()
            if name in outputs and over in inputs
            if (outputs[name].dtype, outputs[name].shape)
            == (inputs[over].dtype, inputs[over].shape)
        }
        self.values = self._values()

    def order(self, name: str, rank: int) -> list[int]:
        """The case's dimension for each of the function's."""
        layout = self.target.out_layout if name in ("out", "grad_out") else self.target.layout
        return self.target.op.order(layout, name, rank)

    def _as_taken(self, name: str, buffer: Buffer) -> Buffer:
        op = self.target.op
        if name in op.broadcast:
            return buffer.with_rank(op.hooks.broadcast_rank or len(self._given[op.data[0]].shape))
        if not self.target.layout:
            return buffer
        order = self.order(name, len(buffer.shape))
        if order == sorted(order):
            return buffer
        taken = buffer.permuted(order)
        if buffer.is_contiguous():
            return taken._replace(strides=contiguous_strides(taken.shape))
        # The entries of a pool lie far apart, and each is rearranged where it lies.
        if order[0] == 0 and self.views.get(name, {}).get("of") == name:
            return taken._replace(strides=(taken.strides[0], *contiguous_strides(taken.shape[1:])))
        return taken

    def view_of(self, name: str) -> tuple[list[int], list[int] | None]:
        """The shape of an input that is a view; and its strides, unless it is only a slice."""
        view = self.views[name]
        whole = self.inputs[view["of"]]
        order = self.order(name, len(view["shape"]))
        shape = [view["shape"][dim] for dim in order]
        if all(size <= most for size, most in zip(shape, whole.shape)):
            return shape, None
        strides = list(whole.strides)
        strides[order.index(0)] = view["first_stride"]
        return shape, strides

    def _viewed(self, name: str, tensors: Mapping[str, Any]) -> Any:
        whole = tensors[self.views[name]["of"]]
        shape, strides = self.view_of(name)
        if strides is None:
            return whole[tuple(slice(size) for size in shape)]
        if isinstance(whole, np.ndarray):
            # NumPy cannot take a stride trick through every dtype, but it can through bits.
            bits = whole.view(f"u{whole.itemsize}")
            steps = [stride * whole.itemsize for stride in strides]
            return np.lib.stride_tricks.as_strided(bits, shape, steps).view(whole.dtype)
        return whole.as_strided(shape, strides)

    @contextmanager
    def laid_out(self) -> Iterator[None]:
        """A contiguous input is contiguous in the function's layout too.

        It is rearranged where it lies, and put back afterwards, so that it keeps its guards and
        the harness sees any change to it.
        """
        moved = []
        for name, given in self._given.items():
            order = self.order(name, len(given.shape))
            if (
                order != sorted(order)
                and self.inputs[name].strides != given.permuted(order).strides
            ):
                moved.append((given.permuted(order).array(), self.inputs[name].array()))
        for given_array, taken_array in moved:
            taken_array[...] = given_array.copy()
        try:
            yield
        finally:
            for given_array, taken_array in moved:
                given_array[...] = taken_array.copy()

    @contextmanager
    def undoing_unwanted_gradients(self) -> Iterator[None]:
        """A backward kernel writes its gradient in place even if the call wants only others."""
        saved = [
            (self._given[over].array(), self._given[over].array().copy())
            for name, over in self.target.in_place.items()
            if self.gradients and over in self._given
            if name not in self.outputs and name not in self.target.op.outputs
        ]
        try:
            yield
        finally:
            for array, values in saved:
                array[...] = values

    def _values(self) -> dict[str, Any]:
        """The arguments that are not tensors."""
        target, values = self.target, dict(self.params)
        for name in target.op.windows:
            values[name] = (values[f"{name}_left"], values[f"{name}_right"])
        target.op.hooks.adjust_values(target, self._given, values)
        for name, words in target.options.items():
            values[name] = words[values[name]]
        return {name: values[name] for name in target.parameters if name in values}

    def upstream(self) -> dict[str, str]:
        """From each output that a backward pass starts from to the input with its gradient."""
        return {name: g for name, g in self.target.op.upstream.items() if name in self.outputs}

    def invoke(self, tensors: Mapping[str, Any]) -> dict[str, Any]:
        """Calls the function, and returns its results by name."""
        known = {**tensors, **self.values}
        for name in self.views:
            known[name] = self._viewed(name, tensors)
        positional, named = [], {}
        for name, parameter in self.target.parameters.items():
            value = known.get(
                name, None if parameter.default is parameter.empty else parameter.default
            )
            if parameter.kind is parameter.KEYWORD_ONLY:
                named[name] = value
            else:
                positional.append(value)
        results = self._by_name(self.target.function(*positional, **named))
        for name in self.target.outputs:
            if name not in self.outputs:
                results.pop(name, None)
            elif name in self.in_place and results.get(name) is None:
                results[name] = tensors[self.in_place[name]]
            else:
                results[name] = self._shaped(name, results.get(name))
        return results

    def _by_name(self, returned: Any) -> dict[str, Any]:
        if not isinstance(returned, (tuple, list)):
            return dict(returned) if isinstance(returned, Mapping) else {"out": returned}
        # An output that this case lacks may keep its place in the tuple.
        wanted = [name for name in self.target.outputs if name in self.outputs]
        for names in (self.target.outputs, wanted):
            if len(returned) == len(names):
                return dict(zip(names, returned))
        raise BadResult(f"it returned {len(returned)} values, not {' and '.join(wanted)}")

    def _shaped(self, name: str, result: Any) -> Any:
        if not hasattr(result, "shape"):
            raise BadResult(f"it returned {type(result).__name__} for {name}, not a tensor")
        shape, wanted = tuple(result.shape), self.outputs[name].shape
        if self.target.layout:
            wanted = tuple(wanted[dim] for dim in self.order(name, len(wanted)))
        dtype = self.outputs[name].dtype
        if is_stored_as_bits(name, str(result.dtype), dtype):
            wanted = stored_shape(dtype, wanted)
        if shape == wanted:
            return result
        # Scales may come as one flat list, and those in tiles have no true shape.
        if name == self.target.op.scales and math.prod(shape) == math.prod(wanted):
            return result.reshape(wanted)
        # A statistic often keeps the dimensions that it was reduced over.
        if name != "out" and shape == wanted + (1,) * (len(shape) - len(wanted)):
            return result.reshape(wanted)
        raise BadResult(f"{name} has shape {list(shape)}, not {list(wanted)}")

    def check_in_place(
        self, results: Mapping[str, Any], tensors: Mapping[str, Any], place_of: PlaceOf
    ) -> None:
        """Otherwise an input that was never overwritten would be reported as a wrong value."""

        def place(tensor: Any) -> object:
            address, dtype, strides = place_of(tensor)
            return address, dtype, [step for step, size in zip(strides, tensor.shape) if size > 1]

        for name, over in self.in_place.items():
            if 0 not in self.inputs[over].shape and place(results[name]) != place(tensors[over]):
                raise BadResult(
                    f"it declares that {name} is written in place over {over}, but gave {name} in "
                    "other memory"
                )

    def in_case_layout(self, results: Results) -> Results:
        outputs = results.outputs
        if self.target.layout:
            for name, array in outputs.items():
                outputs[name] = array.transpose(np.argsort(self.order(name, array.ndim)))
        if self.inputs is not self._given:
            for name in self.target.op.broadcast.intersection(self.gradients):
                outputs[f"grad_{name}"] = outputs[f"grad_{name}"].reshape(self._given[name].shape)
        return results

    @contextmanager
    def timed(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - start
