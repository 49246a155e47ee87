"""The hooks for parameters that several ops have."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ._buffer import Buffer
from ._errors import TargetError
from ._schema import Hooks
from ._target import Target


class QuantizeHooks(Hooks):
    """`quantize` is a dict like the one that the target declares, or None."""

    def __init__(self, scale: str) -> None:
        self._scale = scale  # The input that holds a scale that is given.

    def adjust_features(self, target: Target, takes: set[str], requires: set[str]) -> None:
        super().adjust_features(target, takes, requires)
        declared = target.declaration.get("quantize", [])
        ways = declared if isinstance(declared, list) else [declared]
        is_optional = "quantize" in target.declaration["takes"]
        if len(ways) + is_optional > 1 and "quantize" not in target.parameters:
            raise TargetError('to quantise in several ways it needs the parameter "quantize"')
        is_given = any(isinstance(way, dict) and way.get("scale") == "given" for way in ways)
        if is_given and self._scale not in target.parameters:
            raise TargetError(f'to be given its scale it needs the parameter "{self._scale}"')

    def adjust_values(
        self, target: Target, inputs: Mapping[str, Buffer], values: dict[str, Any]
    ) -> None:
        super().adjust_values(target, inputs, values)
        if "quantize" not in target.parameters:
            return
        block = values["quantize_block"]
        way = {
            "format": values["quantize"],
            "scale": {0: "given", -1: "row"}.get(block, block),
            "scale_layout": values["quantize_layout"],
            "scale_rounding": values["quantize_rounding"],
            "least_scale": values["quantize_least_scale"],
        }
        values["quantize"] = None if way["format"] == "none" else way


class CausalHooks(Hooks):
    """`causal` is a bool for a target with one alignment, and otherwise a word or None."""

    def adjust_features(self, target: Target, takes: set[str], requires: set[str]) -> None:
        super().adjust_features(target, takes, requires)
        aligned = {f"causal_{alignment}" for alignment in target.alignments}
        stated = [*target.declaration["takes"], *target.declaration["requires"]]
        for feature in ("causal_top_left", "causal_bottom_right"):
            if feature in stated and "causal" not in target.parameters:
                raise TargetError(f'to take "{feature}" it needs the parameter "causal"')
            if feature in stated and feature not in aligned:
                raise TargetError('say how its causal mask is aligned with causal="..."')
        if "causal" in target.parameters:
            takes.update(aligned)

    def adjust_values(
        self, target: Target, inputs: Mapping[str, Buffer], values: dict[str, Any]
    ) -> None:
        super().adjust_values(target, inputs, values)
        causal = None if values["causal"] == "none" else values["causal"]
        values["causal"] = causal if len(target.alignments) > 1 else causal is not None
