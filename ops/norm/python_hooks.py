"""What the Python package does for a norm beyond its schema."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from kernfuzz._buffer import Buffer
from kernfuzz._errors import TargetError
from kernfuzz._schema import Hooks
from kernfuzz._target import Target


class RowNorm(Hooks):
    def adjust_features(self, target: Target, takes: set[str], requires: set[str]) -> None:
        declared = target.declaration.get("quantize", [])
        ways = declared if isinstance(declared, list) else [declared]
        is_optional = "quantize" in target.declaration["takes"]
        if len(ways) + is_optional > 1 and "quantize" not in target.parameters:
            raise TargetError('to quantise in several ways it needs the parameter "quantize"')
        is_given = any(isinstance(way, dict) and way.get("scale") == "given" for way in ways)
        if is_given and "given_scale" not in target.parameters:
            raise TargetError('to be given its scale it needs the parameter "given_scale"')

    def adjust_values(
        self, target: Target, inputs: Mapping[str, Buffer], values: dict[str, Any]
    ) -> None:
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


HOOKS = dict.fromkeys(["layer_norm", "rms_norm"], RowNorm())
