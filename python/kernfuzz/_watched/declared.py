"""Functions that are declared as targets. Their parameters have the names of a case already."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from types import FunctionType
from typing import Any

import torch

from .. import _target
from .._capture.report import short_path
from .._capture.session import Session
from .._capture.watcher import Arguments, OpCall, Tensors, Watcher
from .._patching import patched
from .._target import Target
from .geometry import GEOMETRY, RowNorm, dropout_notes, with_rank
from .importing import notes_on_importing

# `minimize` reads no saved value of these, or works it out from the tensors.
_UNSAVED = ("quantize", "dropout_p", "dropout_seed", "huge_pool", "shared_kv")


class _Declared(Watcher):
    may_leave_unwritten = True

    def __init__(self, target: Target) -> None:
        op = target.op
        self._target = target
        self.name, self.op, self.geometry = target.name, op.name, GEOMETRY[op.name]
        self.parameters = list(target.parameters)
        lists = [name for name, row in op.params.items() if row["type"] == "indices"]
        self.tensors = {name: name for name in (*op.inputs, *lists) if name in target.parameters}
        self.overwrites = set(target.in_place.values())

    def outputs(self, returned: Any, arguments: Arguments) -> Tensors:
        target = self._target
        if isinstance(returned, (tuple, list)):
            needs = {name: target.op.outputs[name]["needs"] for name in target.outputs}
            present = [
                n for n, need in needs.items() if not need or arguments.get(need) is not None
            ]
            returned = dict(zip(needs if len(returned) == len(needs) else present, returned))
        results = dict(returned) if isinstance(returned, Mapping) else {"out": returned}
        for name in target.outputs:
            if results.get(name) is None and name in target.in_place:
                results[name] = arguments.get(target.in_place[name])
        return {n: results[n] for n in target.outputs if isinstance(results.get(n), torch.Tensor)}

    def allows_minus_infinity(self, output: str, arguments: Arguments) -> bool:
        return output == "lse" or (output == "out" and bool(arguments.get("log")))

    def describe(self, arguments: Arguments, autocast: Any) -> OpCall:
        target = self._target
        tensors = {
            name: self.in_case_layout(name, self._as_allowed(name, tensor, arguments), arguments)
            for name, tensor in self.inputs(arguments).items()
        }
        notes = dropout_notes(arguments.get("dropout_p") or 0) + notes_on_importing(target.file)
        if autocast is not None:
            notes.append("it ran under autocast, and `minimize` calls it without")
        if not (target.on_import and Path(target.file).is_file()):
            notes.append(f"declare {self.name} at the top level of a file, and name that as TARGET")
            return OpCall(tensors, self._params(arguments), notes=notes)
        label = f"{short_path(target.file)}:{self.name}"
        return OpCall(tensors, self._params(arguments), label, notes=notes)

    def _params(self, arguments: Arguments) -> dict[str, Any]:
        target, params = self._target, {}
        for name, parameter in target.parameters.items():
            value = arguments.get(name, parameter.default)
            is_saved = name in target.op.params and name not in (*self.tensors, *_UNSAVED)
            if is_saved and isinstance(value, (int, float, str, tuple, list)):
                params[name] = list(value) if isinstance(value, tuple) else value
        if causal := params.pop("causal", None):
            params["causal"] = causal if isinstance(causal, str) else target.alignments[0]
        return {n: value for n, value in params.items() if value != target.op.params[n]["default"]}

    def _as_allowed(self, name: str, tensor: Any, arguments: Arguments) -> Any:
        declared = self._target.declaration["conventions"].get("mask", "allowed")
        usual = declared if isinstance(declared, str) else declared[0]
        is_blocked = arguments.get("mask_encoding", usual) == "blocked"
        return ~tensor if is_blocked and name in self._target.op.masks else tensor

    def in_case_layout(self, name: str, tensor: Any, arguments: Arguments) -> Any:
        target, own = self._target, name.removeprefix("grad_")
        if own == "key_mask":
            return tensor[:, None, None]
        if self.op == "attention" and own in target.op.broadcast:
            return with_rank(tensor, 4)
        if self.op == "softmax" and own in target.op.broadcast:
            return tensor.expand(arguments["x"].shape)
        if isinstance(self.geometry, RowNorm) and tensor.dim() > 2:
            return tensor.flatten(0, -2)
        layout = target.out_layout if own == "out" else target.layout
        order = target.op.order(layout, name, tensor.dim())
        return tensor.permute([order.index(dim) for dim in range(tensor.dim())])


def watch(session: Session) -> None:
    watched: set[object] = set()

    def add(target: Target) -> None:
        if target.function in watched or str(getattr(target.function, "__module__", "")).startswith(
            "kernfuzz."
        ):
            return
        watched.add(target.function)
        if target.op.name not in GEOMETRY:
            session.note(f"{target.name} is not watched: a capture does not know {target.op.name}")
        elif target.framework != "torch" or not isinstance(target.function, FunctionType):
            session.note(f"{target.name} is not watched, since it is no plain PyTorch function")
        else:
            session.watch_function(target.function, _Declared(target))

    for target in _target.declared:
        add(target)
    session.hold(patched(_target, "on_declared", add))
