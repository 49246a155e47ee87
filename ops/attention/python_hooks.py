"""How a Python function takes attention's causal mask and its lengths."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from kernfuzz._buffer import Array, Buffer
from kernfuzz._errors import Refusal, TargetError
from kernfuzz._schema import Hooks
from kernfuzz._target import Target


def _lengths(inputs: Mapping[str, Buffer], side: str) -> Array:
    """Of each sequence's queries ("q") or keys ("k")."""
    if side == "k" and "seqused_k" in inputs:
        return inputs["seqused_k"].array()
    if f"cu_seqlens_{side}" in inputs:
        return np.diff(inputs[f"cu_seqlens_{side}"].array())
    return np.array(inputs[side].shape[2:3])


class AttentionHooks(Hooks):
    arguments = ("max_seqlen_q", "max_seqlen_k")

    def adjust_features(self, target: Target, takes: set[str], requires: set[str]) -> None:
        if "page_table" in target.parameters:
            # Paged KV brings its own lengths, and those do not count as the feature.
            requires.discard("seqused_k")
        aligned = {f"causal_{alignment}" for alignment in target.alignments}
        stated = [*target.declaration["takes"], *target.declaration["requires"]]
        for feature in ("causal_top_left", "causal_bottom_right"):
            if feature in stated and "causal" not in target.parameters:
                raise TargetError(f'to take "{feature}" it needs the parameter "causal"')
            if feature in stated and feature not in aligned:
                raise TargetError('say how its causal mask is aligned with causal="..."')
        if "causal" in target.parameters:
            takes.update(aligned)

    def may_lack(self, argument: str, features: Collection[str]) -> bool:
        return argument == "cu_seqlens_k" and "unequal_lengths" not in features

    def adjust_values(
        self, target: Target, inputs: Mapping[str, Buffer], values: dict[str, Any]
    ) -> None:
        causal = None if values["causal"] == "none" else values["causal"]
        positional = values["window"] != (-1, -1) or "alibi_slopes" in inputs
        misaligned = positional and causal is None and "top_left" not in target.alignments
        if misaligned and not np.all(_lengths(inputs, "q") == _lengths(inputs, "k")):
            raise Refusal("a window or ALiBi with Lq != Lk is top-left unless it is causal")
        values["causal"] = causal if len(target.alignments) > 1 else causal is not None
        for side in ("q", "k"):
            if f"max_seqlen_{side}" in target.parameters:
                values[f"max_seqlen_{side}"] = int(_lengths(inputs, side).max(initial=0))


HOOKS = {"attention": AttentionHooks()}
