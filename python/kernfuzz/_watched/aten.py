"""PyTorch's SDPA, softmax and norms, whether called as functions, methods or modules."""

from __future__ import annotations

import math
from typing import Any

import torch

from .._capture.session import Session
from .._capture.watcher import Arguments, OpCall, Watcher
from .geometry import GEOMETRY, as_scores_mask, dropout_notes, with_rank


class _Operator(Watcher):
    """Its arguments have the names of its schema. Those at their defaults may be left out."""

    def __init__(self, operator: Any, op: str) -> None:
        self.name = operator._schema.name.removeprefix("aten::")
        self.op, self.geometry = op, GEOMETRY[op]
        self.parameters = [argument.name for argument in operator._schema.arguments]


class _Sdpa(_Operator):
    tensors = {"query": "q", "key": "k", "value": "v", "attn_mask": "mask"}  # noqa: RUF012

    def describe(self, arguments: Arguments, autocast: Any) -> OpCall:
        inputs = self.inputs(arguments)
        tensors = {name: self.in_case_layout(name, inputs[name], arguments) for name in "qkv"}
        if "mask" in inputs:
            tensors.update(as_scores_mask(self.in_case_layout("mask", inputs["mask"], arguments)))
        params = {"causal": "top_left"} if arguments.get("is_causal") else {}
        if arguments.get("scale") is not None:
            params["scale"] = arguments["scale"]
        notes = dropout_notes(arguments.get("dropout_p", 0))
        return OpCall(tensors, params, "pytorch.sdpa", notes=notes)

    def in_case_layout(self, name: str, tensor: Any, arguments: Arguments) -> Any:
        """It takes any number of batch dimensions, and broadcasts along them."""
        batch = torch.broadcast_shapes(*(t.shape[:-3] for t in self.inputs(arguments).values()))
        tensor = with_rank(tensor, 4)
        if name == "mask" and math.prod(tensor.shape[:-3]) == 1:
            return tensor.flatten(0, -4)
        return tensor.expand(*(batch or [1]), -1, -1, -1).flatten(0, -4)


class _Softmax(_Operator):
    tensors = {"self": "x"}  # noqa: RUF012

    def allows_minus_infinity(self, output: str, arguments: Arguments) -> bool:
        return self.name == "log_softmax" and output == "out"

    def describe(self, arguments: Arguments, autocast: Any) -> OpCall:
        x = with_rank(arguments["self"].to(arguments.get("dtype") or arguments["self"].dtype), 1)
        axis = arguments["dim"] % x.dim()
        params = {"axis": -1 if axis == x.dim() - 1 else axis, "log": self.name == "log_softmax"}
        return OpCall({"x": x}, params, "pytorch.softmax")


class _RowNorm(_Operator):
    tensors = {"input": "x", "weight": "weight", "bias": "bias"}  # noqa: RUF012

    def describe(self, arguments: Arguments, autocast: Any) -> OpCall:
        tensors = {
            name: self.in_case_layout(name, tensor, arguments)
            for name, tensor in self.inputs(arguments).items()
        }
        usual = 1e-5 if self.op == "layer_norm" else torch.finfo(torch.float32).eps
        eps = usual if arguments.get("eps") is None else arguments["eps"]
        return OpCall(tensors, {"eps": eps}, f"pytorch.{self.op}")

    def in_case_layout(self, name: str, tensor: Any, arguments: Arguments) -> Any:
        rows = tensor.flatten(-len(arguments["normalized_shape"]))
        is_parameter = name.removeprefix("grad_") in ("weight", "bias")
        return rows if is_parameter else with_rank(rows, 2).flatten(0, -2)


class _GroupNorm(_Operator):
    tensors = _RowNorm.tensors

    def describe(self, arguments: Arguments, autocast: Any) -> OpCall:
        params = {"groups": arguments["num_groups"], "eps": arguments.get("eps", 1e-5)}
        return OpCall(self.inputs(arguments), params, "pytorch.group_norm")


def watch(session: Session) -> None:
    for name, overload, op, watcher in [
        ("scaled_dot_product_attention", "default", "attention", _Sdpa),
        ("softmax", "int", "softmax", _Softmax),
        ("log_softmax", "int", "softmax", _Softmax),
        ("layer_norm", "default", "layer_norm", _RowNorm),
        ("rms_norm", "default", "rms_norm", _RowNorm),
        ("group_norm", "default", "group_norm", _GroupNorm),
    ]:
        if hasattr(torch.ops.aten, name):  # rms_norm came with 2.4
            operator = getattr(getattr(torch.ops.aten, name), overload)
            session.watch_operator(operator, watcher(operator, op))
