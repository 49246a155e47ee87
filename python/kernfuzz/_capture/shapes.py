"""Records the shapes, dtypes and options of calls, for `--shapes`. It records no values."""

from __future__ import annotations

import fcntl
import json
from collections import Counter
from pathlib import Path
from typing import Any

import torch

from .._schema import all_ops
from .values import unseen
from .watcher import Arguments, OpCall, Watcher

# Decoding has a new shape for each token.
MOST_FOR_AN_OP = 256
DTYPE_NAMES = {torch.float32: "fp32", torch.float16: "fp16", torch.bfloat16: "bf16"}


def _outline(value: Any) -> object:
    if isinstance(value, torch.Tensor):
        return value.shape, value.dtype
    return value if isinstance(value, (bool, int, float, str, type(None))) else type(value)


def _conditions(watcher: Watcher, call: OpCall, has_backward: bool) -> list[str]:
    op = all_ops()[watcher.op]
    features = {name: row["feature"] for name, row in op.params.items()}
    # A number that is only passed on, such as a scale, asks nothing special of a kernel.
    switches = [n for n in call.params if op.params[n]["default"] not in (None, call.params[n])]
    found = {features.get(name, name) for name in (*call.tensors, *switches)} & set(op.features)
    found.update(watcher.geometry.conditions(call), ["backward"] if has_backward else [])
    return sorted(found)


class ShapeRecorder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.counts: Counter[str] = Counter()  # by op
        self._seen: set[object] = set()
        self._entries: list[dict[str, Any]] = []

    def add(self, watcher: Watcher, arguments: Arguments, autocast: Any, backward: bool) -> None:
        outline = (watcher.name, autocast, backward, *arguments, *map(_outline, arguments.values()))
        if outline in self._seen or self.counts[watcher.op] >= MOST_FOR_AN_OP:
            return
        self._seen.add(outline)
        with unseen():
            call = watcher.describe(arguments, autocast)
        main = next(iter(call.tensors.values()))
        sizes = watcher.geometry.sizes(call)
        if main.dtype not in DTYPE_NAMES or 0 in sizes.values():
            return
        entry: dict[str, Any] = {"op": watcher.op, "dtype": DTYPE_NAMES[main.dtype], "sizes": sizes}
        entry["with"] = _conditions(watcher, call, backward)
        if entry not in self._entries:
            self._entries.append(entry)
            self.counts[watcher.op] += 1
            self._write()

    def _write(self) -> None:
        """At once, since a job may be killed. Other ranks and earlier runs keep their entries."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a+", encoding="utf-8") as file:
            fcntl.lockf(file, fcntl.LOCK_EX)
            file.seek(0)
            text = file.read()
            entries = json.loads(text)["shapes"] if text else []
            entries += [entry for entry in self._entries if entry not in entries]
            lines = ",\n".join(f"  {json.dumps(entry)}" for entry in entries)
            file.truncate(0)
            file.write(f'{{"format": 1, "shapes": [\n{lines}\n]}}\n')
