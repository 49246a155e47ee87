"""jax.*: the functions of jax.nn.

Softmax and standardize compute in the dtype that they are given, so they are run in FP32.
"""

from __future__ import annotations

import inspect
from typing import Any

import jax

from .._target import target
from . import ALL_DTYPES, HALF_DTYPES, UNTRIED, absent

Array = Any


def _has_default(function: Any, name: str, default: object) -> bool:
    parameter = inspect.signature(function).parameters.get(name)
    return parameter is not None and parameter.default == default


@target("softmax", name="jax.softmax", framework="jax", conventions={"empty_row": "undefined"})
def softmax(x: Array, axis: int, log: bool, mask: Array | None = None) -> Array:
    function = jax.nn.log_softmax if log else jax.nn.softmax
    # Before 0.4.27, `where` needs an `initial`.
    if mask is not None and _has_default(function, "initial", None):
        return function(x, axis, where=mask, initial=0.0)
    return function(x, axis, where=mask)


@target("layer_norm", name="jax.standardize", framework="jax")
def standardize(x: Array, eps: float) -> Array:
    return jax.nn.standardize(x, epsilon=eps)


def stable_standardize(x: Array, eps: float) -> Array:
    return jax.nn.standardize(x, epsilon=eps, algorithm="stable")


def attention(
    q: Array,
    k: Array,
    v: Array,
    scale: float,
    causal: bool,
    window: tuple[int, int],
    mask: Array | None = None,
    bias: Array | None = None,
    seqused_k: Array | None = None,
) -> Array:
    arguments = {}
    if window != (-1, -1):
        reach = max(q.shape[1], k.shape[1])
        arguments["local_window_size"] = tuple(reach if side < 0 else side for side in window)
    if seqused_k is not None:
        arguments["key_value_seq_lengths"] = seqused_k
    return jax.nn.dot_product_attention(
        q, k, v, bias, mask, scale=scale, is_causal=causal, **arguments
    )


def cudnn_attention(q: Array, k: Array, v: Array, scale: float, causal: bool) -> Array:
    return jax.nn.dot_product_attention(
        q, k, v, scale=scale, is_causal=causal, implementation="cudnn"
    )


if _has_default(jax.nn.standardize, "algorithm", "fast"):
    target("layer_norm", name="jax.standardize.stable", framework="jax")(stable_standardize)
else:
    absent["jax.standardize.stable"] = "this JAX's standardize has only one algorithm"

_ATTENTION: dict[str, Any] = {
    "framework": "jax",
    "layout": "BLHD",
    "conventions": {"empty_row": "undefined", "masked_nan": "may_spread"},
}
if _has_default(getattr(jax.nn, "dot_product_attention", softmax), "local_window_size", None):
    target(
        "attention",
        name="jax.attention",
        dtypes=ALL_DTYPES,
        takes=["gqa", "unequal_lengths"],
        **_ATTENTION,
    )(attention)
    target(
        "attention",
        name="jax.attention.cudnn",
        dtypes=HALF_DTYPES,
        devices="gpu",
        takes=["gqa", "unequal_lengths"],
        sizes={"head_dim": {"max": 128, "multiple_of": 8}},
        refuses=NotImplementedError,
        versions=UNTRIED,
        **_ATTENTION,
    )(cudnn_attention)
else:
    for name in ("jax.attention", "jax.attention.cudnn"):
        absent[name] = "this JAX has no dot_product_attention with a window"
