"""MultiheadAttention. What is saved is the attention between its projections."""

from __future__ import annotations

import inspect
from typing import Any

import torch
from torch.nn import MultiheadAttention, functional

from .._capture.session import Session
from .._capture.watcher import Arguments, OpCall, Tensors, Watcher
from .geometry import Attention, as_autocast_would, as_scores_mask, dropout_notes

# What pytorch.mha declares, to keep generated cases cheap.
_DECLARED_MOST = {"kv_heads": 4, "head_dim": 32}


def _batch_first(tokens: Any, module: Any) -> Any:
    """[B,L,E]"""
    if tokens.dim() == 2:
        return tokens[None]
    return tokens if module.batch_first else tokens.transpose(0, 1)


def _heads(tokens: Any, module: Any) -> Any:
    """[B,L,E] to [B,H,L,D]"""
    return tokens.unflatten(2, (module.num_heads, -1)).transpose(1, 2)


def _projected(arguments: Arguments) -> Tensors:
    module = arguments["self"]
    weights = [module.q_proj_weight, module.k_proj_weight, module.v_proj_weight]
    if module.in_proj_weight is not None:
        weights = module.in_proj_weight.chunk(3)
    biases = [None] * 3 if module.in_proj_bias is None else module.in_proj_bias.chunk(3)
    sources = zip(("query", "key", "value"), weights, biases, (None, module.bias_k, module.bias_v))
    projected = {}
    for name, (own, weight, bias, added_token) in zip("qkv", sources):
        tokens = _batch_first(arguments[own], module).to(weight.dtype)
        parts = [functional.linear(tokens, weight, bias)]
        if added_token is not None:
            parts.append(added_token.expand(len(tokens), 1, -1))
        if module.add_zero_attn and name != "q":
            parts.append(parts[0].new_zeros(len(tokens), 1, module.embed_dim))
        projected[name] = _heads(torch.cat(parts, 1), module)
    return projected


def _as_allowed(mask: Any, keys: int) -> Any:
    """For this module true means blocked. The keys that it adds itself are never masked."""
    padded = functional.pad(mask, (0, keys - mask.shape[-1]))
    return padded if mask.is_floating_point() else ~padded


class _ByBatchEntry(Attention):
    """A result tells which batch entry failed, but not which head."""

    def letters(self, call: OpCall, tensor: str) -> str:
        return "b"


class _Mha(Watcher):
    name, op, geometry = "MultiheadAttention", "attention", _ByBatchEntry()
    parameters = list(inspect.signature(MultiheadAttention.forward).parameters)  # noqa: RUF012
    tensors = {  # noqa: RUF012
        "query": "query",
        "key": "key",
        "value": "value",
        "key_padding_mask": "key_mask",
        "attn_mask": "mask",
    }

    def inputs(self, arguments: Arguments) -> Tensors:
        return {**super().inputs(arguments), **dict(arguments["self"].named_parameters())}

    def describe(self, arguments: Arguments, autocast: Any) -> OpCall:
        module, tensors = arguments["self"], as_autocast_would(_projected(arguments), autocast)
        batch, heads, keys, head_dim = tensors["k"].shape
        if (padding := arguments.get("key_padding_mask")) is not None:
            tensors["key_mask"] = _as_allowed(padding, keys).reshape(batch, 1, 1, keys)
        if (mask := arguments.get("attn_mask")) is not None:
            mask = mask.unflatten(0, (batch, heads)) if mask.dim() == 3 else mask
            tensors.update(as_scores_mask(_as_allowed(mask, keys)))
        sizes = {"kv_heads": heads, "head_dim": head_dim}
        larger = [axis for axis, most in _DECLARED_MOST.items() if sizes[axis] > most]
        flags = [f"--declare=sizes.{axis}.max={sizes[axis]}" for axis in larger]
        notes = dropout_notes(module.dropout if module.training else 0)
        return OpCall(tensors, {}, "pytorch.mha", flags=flags, notes=notes)

    def in_case_layout(self, name: str, tensor: Any, arguments: Arguments) -> Any:
        module = arguments["self"]
        if name not in ("out", "grad_out", "grad_query", "grad_key", "grad_value"):
            return None
        tokens = _batch_first(tensor, module)
        if name == "grad_out":
            weight = module.out_proj.weight
            return _heads(tokens.to(weight.dtype) @ weight, module).to(tensor.dtype)
        return tokens[:, None]  # The projections mix the heads.


def watch(session: Session) -> None:
    session.watch_function(MultiheadAttention.forward, _Mha())
