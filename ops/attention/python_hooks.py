"""How a Python function takes attention's causal mask and its lengths."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from kernfuzz._buffer import Array, Buffer
from kernfuzz._errors import TargetError
from kernfuzz._shared_hooks import CausalHooks, QuantizeHooks
from kernfuzz._target import Target


def _settle_forms(target: Target, takes: set[str], requires: set[str]) -> None:
    """Packed queries over pages are a form of their own, which both parameters make together."""
    stated = {*target.declaration["takes"], *target.declaration["requires"]}
    parameters = target.parameters
    if {"packed", "paged"} <= requires and "cu_seqlens_k" not in parameters:
        takes.difference_update(["packed", "paged"])
        requires.difference_update(["packed", "paged"])
        requires.add("paged_prefill")
    elif "paged_prefill" in stated:
        for name in ("cu_seqlens_q", "page_table"):
            if name not in parameters:
                raise TargetError(f'to take "paged_prefill" it needs the parameter "{name}"')
        if "paged" in requires:
            takes.discard("packed")
    if "huge_pool" in stated | takes and target.framework == "jax":
        raise TargetError('JAX copies its inputs, so it cannot take "huge_pool"')


def _lengths(inputs: Mapping[str, Buffer], side: str) -> Array:
    """Of each sequence's queries ("q") or keys ("k")."""
    if side == "k" and "seqused_k" in inputs:
        used: Array = inputs["seqused_k"].array()
        return used - inputs["leftpad_k"].array() if "leftpad_k" in inputs else used
    if f"cu_seqlens_{side}" in inputs:
        return np.diff(inputs[f"cu_seqlens_{side}"].array())
    return np.array(inputs[side].shape[2:3])


def _settle_diagonal(target: Target, takes: set[str]) -> None:
    """A function that is not told its diagonal has that of its causal mask, if that is just one."""
    if "diagonal" in target.parameters:
        return
    if target.alignments == ["bottom_right"]:
        if not takes.isdisjoint(["window", "chunk", "alibi_slopes", "cos", "rope_theta"]):
            takes.add("diagonal")
            target.declaration["excludes"].append(["top_left_diagonal"])
    elif "diagonal" in [*target.declaration["takes"], *target.declaration["requires"]]:
        raise TargetError('to take "diagonal" it needs that parameter, or causal="bottom_right"')


def _check_block_sizes(target: Target) -> None:
    for name in ("block_rows", "block_columns") if "block_mask" in target.parameters else ():
        is_fixed = isinstance(target.declaration["sizes"].get(name), int)
        if name not in target.parameters and not is_fixed:
            raise TargetError(f'block_mask needs the parameter "{name}", or one number in sizes')


class AttentionHooks(CausalHooks, QuantizeHooks):
    arguments = ("max_seqlen_q", "max_seqlen_k")
    broadcast_rank = 4

    def adjust_features(self, target: Target, takes: set[str], requires: set[str]) -> None:
        if "page_table" in target.parameters:
            # Paged KV brings its own lengths, and those do not count as the feature.
            requires.discard("seqused_k")
        _settle_forms(target, takes, requires)
        super().adjust_features(target, takes, requires)
        _settle_diagonal(target, takes)
        _check_block_sizes(target)

    def may_lack(self, argument: str, features: Collection[str]) -> bool:
        if argument == "diagonal":  # `_settle_diagonal` has checked it.
            return True
        if argument in ("huge_pool", "shared_kv"):  # Its tensors show these.
            return True
        return argument == "cu_seqlens_k" and "unequal_lengths" not in features

    def adjust_values(
        self, target: Target, inputs: Mapping[str, Buffer], values: dict[str, Any]
    ) -> None:
        if values["causal"] != "none":
            values["diagonal"] = values["causal"]
        super().adjust_values(target, inputs, values)
        for side in ("q", "k"):
            if f"max_seqlen_{side}" in target.parameters:
                values[f"max_seqlen_{side}"] = int(_lengths(inputs, side).max(initial=0))


HOOKS = {"attention": AttentionHooks("given_scale")}
