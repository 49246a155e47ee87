"""The ops, as `kernfuzz ops --json` describes them, and the hooks that some have for Python."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._errors import TargetError
from ._program import ask, checkout, get_prefix

if TYPE_CHECKING:
    from ._buffer import Buffer
    from ._target import Target


class Hooks:
    """What takes code for one op. Most ops need none.

    The file python_hooks.py in an op's folder has a dict `HOOKS`, from an op's name to its hooks.
    """

    # What a function may ask for, besides the op's own parameters. `adjust_values` works them out.
    arguments: tuple[str, ...] = ()
    # The rank that an input which broadcasts is given, if not that of the main input.
    broadcast_rank: int | None = None

    def adjust_features(self, target: Target, takes: set[str], requires: set[str]) -> None:
        """Changes the features that the function's signature declares. May raise TargetError."""

    def may_lack(self, argument: str, features: Collection[str]) -> bool:
        """Whether a function can take these features without an argument that one of them has."""
        return False

    def adjust_values(
        self, target: Target, inputs: Mapping[str, Buffer], values: dict[str, Any]
    ) -> None:
        """Changes the arguments that are not tensors. `inputs` are in the case's layout."""


class Op:
    def __init__(self, schema: Mapping[str, Any], hooks: Hooks) -> None:
        self.name: str = schema["name"]
        self.hooks = hooks
        self.inputs: dict[str, Any] = {row["name"]: row for row in schema["inputs"]}
        self.outputs: dict[str, Any] = {row["name"]: row for row in schema["outputs"]}
        self.params: dict[str, Any] = {row["name"]: row for row in schema["params"]}
        self.axes: list[str] = schema["axes"]
        self.layouts: dict[str, list[Any]] = schema["layouts"]
        self.aten_operators: list[str] = schema["aten_operators"]
        # The inputs that every case has. The first is the main one.
        self.data = [name for name, row in self.inputs.items() if row["role"] == "data"]
        self.masks = [name for name, row in self.inputs.items() if row["dtype"] == "bool"]
        self.broadcast = {name for name, row in self.inputs.items() if row["is_broadcast"]}
        self.windows = [name for name, row in self.params.items() if row["type"] == "window"]
        # The output that holds the scales of a quantised `out`, if the op has one.
        self.scales = f"{next(iter(self.outputs))}_scale"
        self.features: list[str] = schema["features"]
        # From each differentiable output to the tensor that holds its upstream gradient.
        self.upstream: dict[str, str] = {
            name: row["gradient"] for name, row in self.outputs.items() if row["gradient"]
        }
        rows = {**self.inputs, **self.outputs}
        followers = [name for name, row in rows.items() if row["follows_layout"]]
        self._laid_out = {*followers, *(self.upstream.get(n, f"grad_{n}") for n in followers)}

    def order(self, layout: str | None, tensor: str, rank: int) -> list[int]:
        """The case's dimension for each of the function's."""
        dims = self.layouts[layout] if layout and tensor in self._laid_out else ["..."]
        others = [dim for dim in range(rank) if dim not in dims]
        order: list[Any] = [
            dim for entry in dims for dim in (others if entry == "..." else [entry])
        ]
        return order if sorted(order) == list(range(rank)) else list(range(rank))


def ops_folder() -> Path:
    """It has a folder for each op that has hooks."""
    root = checkout()
    return root / "ops" if root else get_prefix() / "lib/kernfuzz/ops"


def _hooks_in(file: Path) -> Mapping[str, Hooks]:
    # An import would leave bytecode in a folder that the build or an installer keeps.
    names: dict[str, Any] = {"__name__": f"{__package__}._hooks_of_{file.parent.name}"}
    exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), names)
    hooks: Mapping[str, Hooks] = names["HOOKS"]
    return hooks


@cache
def all_ops() -> dict[str, Op]:
    """The build has saved the program's answer, so that a worker need not start the program."""
    folder = ops_folder()
    try:
        text = ask(["ops", "--json"]) if checkout() else (folder / "schema.json").read_text()
    except OSError as error:
        raise TargetError(f"this build of kernfuzz is not complete: {error}") from None
    hooks: dict[str, Hooks] = {}
    for file in folder.glob("*/python_hooks.py"):
        hooks.update(_hooks_in(file))
    schemas = json.loads(text)["ops"]
    return {schema["name"]: Op(schema, hooks.get(schema["name"], Hooks())) for schema in schemas}
