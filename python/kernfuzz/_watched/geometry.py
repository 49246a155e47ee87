"""The dimensions of each op's tensors, as a capture saves them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import torch

from .._capture.watcher import Geometry, OpCall, Part, Sizes, Tensors

# As for `minimize`: an additive mask's entry of this or less hides its key.
MASK_LIKE = -1000


def is_only_a_mask(additive: Any) -> bool:
    return bool(((additive == 0) | (additive <= MASK_LIKE)).all())


def _mask_flags(call: OpCall) -> list[str]:
    """`minimize` would otherwise go by the target's convention, and by the values."""
    masks = [t for name, t in call.tensors.items() if name in ("key_mask", "mask", "bias")]
    kinds = ["additive" if mask.is_floating_point() else "boolean" for mask in masks]
    return [
        *(["--true-means", "allowed"] if "boolean" in kinds else []),
        *(word for kind in kinds if "additive" in kinds for word in ("--mask-values", kind)),
    ]


class Attention(Geometry):
    """b is the batch, h the heads of Q, and g those of K and V. Every mask has four dimensions."""

    masking = ("mask", "key_mask", "bias", "sinks")

    def sizes(self, call: OpCall) -> Sizes:
        q, k, v = (call.tensors[name].shape for name in "qkv")
        sizes = {"kv_heads": k[1], "head_group": q[1] // max(k[1], 1), "head_dim": q[-1]}
        sizes["value_dim"] = v[-1]
        if "page_table" in call.tensors:
            table = call.tensors["page_table"].shape
            sizes.update(page_size=k[2], keys=table[1] * k[2])
            return {**sizes, "queries": q[0]} if len(q) == 3 else {**sizes, **_dense(q)}
        if len(q) == 3:
            return {**sizes, "queries": q[0], "keys": k[0]}
        return {**sizes, **_dense(q), "keys": k[2]}

    def letters(self, call: OpCall, tensor: str) -> str:
        is_packed = "cu_seqlens_q" in call.tensors
        # Boundaries, pages and the tables of a rotation are not cut, so their batch stays whole.
        batch = (
            "b" if call.tensors.keys().isdisjoint(["cu_seqlens_q", "page_table", "cos"]) else "-"
        )
        if tensor in ("k", "v"):
            return f"{batch}g"
        if tensor == "lse" and is_packed:
            return "h"
        if tensor in ("q", "out", "lse", "mask", "key_mask", "bias", "block_mask"):
            return f"{batch}h"
        by_head = {
            "sinks": "h",
            "alibi_slopes": "h",
            "q_scale": "h",
            "k_scale": "g",
            "v_scale": "g",
        }
        return by_head.get(tensor, "")

    def part_around(self, call: OpCall, entries: Mapping[str, int]) -> Part:
        part, group = dict(super().part_around(call, entries)), self.sizes(call)["head_group"]
        if "h" in entries:
            part["g"] = slice(entries["h"] // group, entries["h"] // group + 1)
        elif "g" in entries:
            part["h"] = slice(entries["g"] * group, (entries["g"] + 1) * group)
        return part

    def part_text(self, call: OpCall, part: Part) -> str:
        words = [f"batch entry {part['b'].start}"] if "b" in part else []
        if heads := part.get("h"):
            first, last = heads.start, heads.stop - 1
            words.append(f"head {first}" if first == last else f"heads {first} to {last}")
        return " and ".join(words)

    def conditions(self, call: OpCall) -> list[str]:
        return ["causal"] if "causal" in call.params else []

    def edges(self, inputs: Tensors) -> object:
        """For each side, whether it has spare tokens, and whether it has an empty segment."""
        sides = [(inputs.get(f"cu_seqlens_{side}"), inputs[side]) for side in "qk"]
        lists = [(ends.tolist(), len(tokens)) for ends, tokens in sides if ends is not None]
        return tuple((ends[-1] < count, len(set(ends)) < len(ends)) for ends, count in lists)

    def flags(self, call: OpCall) -> list[str]:
        return [*(["--layout", "bhld"] if call.tensors["k"].dim() == 4 else []), *_mask_flags(call)]


def _dense(q: tuple[int, ...]) -> Sizes:
    return {"batch": q[0], "queries": q[2]}


class Softmax(Geometry):
    masking = ("x", "mask", "bias")

    def sizes(self, call: OpCall) -> Sizes:
        shape = call.tensors["x"].shape
        axis = call.params.get("axis", -1) % len(shape)
        rows, columns = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
        return {"rows": rows, "width": shape[axis], "columns": columns}

    def letters(self, call: OpCall, tensor: str) -> str:
        rank = call.tensors["x"].dim()
        # A causal mask needs all the queries.
        return "bh"[: rank - 2 if "causal" in call.params else call.params.get("axis", -1) % rank]

    def conditions(self, call: OpCall) -> list[str]:
        return ["causal"] if "causal" in call.params else []

    def part_text(self, call: OpCall, part: Part) -> str:
        return f"x{[entries.start for entries in part.values()]}"

    def flags(self, call: OpCall) -> list[str]:
        return _mask_flags(call)


class RowNorm(Geometry):
    """x is [rows, width]."""

    def sizes(self, call: OpCall) -> Sizes:
        return dict(zip(("rows", "width"), call.tensors["x"].shape))

    def letters(self, call: OpCall, tensor: str) -> str:
        # One row of these serves many of x, so a call that has them stays whole.
        if not call.tensors.keys().isdisjoint(["mod_scale", "mod_shift", "cos"]):
            return ""
        by_row = ("x", "out", "residual", "residual_out", "gate", "mean", "rstd")
        return "b" if tensor in by_row else ""

    def part_text(self, call: OpCall, part: Part) -> str:
        return f"row {part['b'].start}"


class GroupNorm(Geometry):
    def sizes(self, call: OpCall) -> Sizes:
        batch, channels, *positions = call.tensors["x"].shape
        groups = call.params.get("groups", 1)
        sizes = {"batch": batch, "groups": groups, "group_channels": channels // groups}
        return {**sizes, "positions": math.prod(positions)}

    def letters(self, call: OpCall, tensor: str) -> str:
        return "" if tensor in ("weight", "bias") else "b"

    def part_text(self, call: OpCall, part: Part) -> str:
        return f"batch entry {part['b'].start}"


class MergeStates(Geometry):
    masking = ("part_lse",)

    def sizes(self, call: OpCall) -> Sizes:
        return dict(zip(("splits", "tokens", "heads", "head_dim"), call.tensors["parts"].shape))

    def letters(self, call: OpCall, tensor: str) -> str:
        return "-bh" if tensor in ("parts", "part_lse") else "bh"

    def part_text(self, call: OpCall, part: Part) -> str:
        return f"token {part['b'].start} and head {part['h'].start}"


GEOMETRY: dict[str, Geometry] = {
    "attention": Attention(),
    "softmax": Softmax(),
    "layer_norm": RowNorm(),
    "rms_norm": RowNorm(),
    "group_norm": GroupNorm(),
    "merge_states": MergeStates(),
}


def with_rank(tensor: Any, rank: int) -> Any:
    """With leading dimensions of size 1."""
    return tensor[(None,) * (rank - tensor.dim())]


def as_scores_mask(mask: Any) -> Tensors:
    """A boolean or additive mask under its name in a case. One that only masks is no bias."""
    is_bias = mask.is_floating_point() and not is_only_a_mask(mask)
    return {"bias" if is_bias else "mask": with_rank(mask, 4)}


def as_autocast_would(tensors: Tensors, autocast: Any) -> Tensors:
    is_cast = autocast is not None
    return {
        name: t.to(autocast) if is_cast and t.dtype in (torch.float32, torch.float16) else t
        for name, t in tensors.items()
    }


def dropout_notes(chance: float) -> list[str]:
    return [f"its dropout of {chance:g} is not part of the saved call"] if chance else []
