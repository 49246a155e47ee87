"""scaled_dot_product_attention: as it dispatches by itself, and on each back end."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from ..._target import target
from .. import ALL_DTYPES, HALF_DTYPES, UNTRIED, absent
from .masks import all_of, band, per_key, with_bias

_HAS_GQA = torch.__version__ >= "2.5"
_SHAPES = ["unequal_lengths", "strides", "inference", *(["gqa"] if _HAS_GQA else [])]
_ANYTHING = [*_SHAPES, "unequal_dims", "zero_size", "inner_strides", "offsets"]
# How the dispatcher says that a back end does not take an input.
_NO_KERNEL = ["No available kernel", "No viable backend"]
# How a GPU's back ends say so themselves, once they have been chosen.
_REJECTED = [
    "no kernel found to launch",
    "is not correctly aligned",
    "last dimension must be contiguous",
    "cudnn SDPA does not support",
    "s_q = s_kv = 1 is not supported",
]


def _only(backend: str | None) -> AbstractContextManager[Any]:
    if backend is None:
        return nullcontext()
    if torch.__version__ < "2.3":
        chosen = [backend == name for name in ("FLASH_ATTENTION", "MATH", "EFFICIENT_ATTENTION")]
        context: AbstractContextManager[Any] = torch.backends.cuda.sdp_kernel(*chosen)
    else:
        from torch.nn.attention import SDPBackend, sdpa_kernel

        context = sdpa_kernel(getattr(SDPBackend, backend))
    return context


def _attend(
    backend: str | None, q: Tensor, k: Tensor, v: Tensor, scale: float, **arguments: Any
) -> Tensor:
    if q.shape[1] != k.shape[1]:
        arguments["enable_gqa"] = True
    with _only(backend):
        return scaled_dot_product_attention(q, k, v, scale=scale, **arguments)


def _declare(name: str, backend: str | None, takes: Sequence[str], **declaration: Any) -> None:
    @target(
        "attention",
        name=name,
        causal=["top_left", "bottom_right"],
        takes=[*takes, "batched_mask"],
        # A row with no key has been zero since 2.5.
        conventions={
            "masked_nan": "may_spread",
            "empty_row": "zero" if torch.__version__ >= "2.5" else "undefined",
        },
        refuses=[*(_NO_KERNEL if backend else []), *_REJECTED],
        **declaration,
    )
    def attention(
        q: Tensor,
        k: Tensor,
        v: Tensor,
        scale: float,
        causal: str | None,
        window: tuple[int, int],
        key_mask: Tensor | None = None,
        mask: Tensor | None = None,
        bias: Tensor | None = None,
    ) -> Tensor:
        """The function takes `is_causal` or one mask, so anything else is folded into that mask."""
        allowed = all_of(mask, per_key(key_mask))
        if causal == "top_left" and window[0] < 0 and allowed is None and bias is None:
            return _attend(backend, q, k, v, scale, is_causal=True)
        allowed = all_of(allowed, band(q, k, causal, window))
        return _attend(backend, q, k, v, scale, attn_mask=with_bias(allowed, bias))


@target(
    "attention",
    name="pytorch.sdpa.flash",
    dtypes=HALF_DTYPES,
    devices="gpu",
    takes=[*_SHAPES, "offsets"],
    excludes=[["causal", "unequal_lengths"]],
    sizes={"head_dim": {"max": 256}},
    conventions={"masked_nan": "may_spread"},
    promises=["validates"],
    refuses=[*_NO_KERNEL, *_REJECTED],
)
def flash_on_a_gpu(q: Tensor, k: Tensor, v: Tensor, scale: float, causal: bool) -> Tensor:
    """There it takes no mask."""
    return _attend("FLASH_ATTENTION", q, k, v, scale, is_causal=causal)


def _aligned(most: int) -> dict[str, dict[str, int]]:
    return {axis: {"max": most, "multiple_of": 8} for axis in ("head_dim", "value_dim")}


_PROMISES = ["repeatable", "validates"]
# The fused backward passes of a GPU add with atomics, so they are not repeatable.
_ON_A_GPU: dict[str, Any] = {"devices": "gpu", "promises": ["validates"]}
_MIXED = [*_ANYTHING, *(["mixed_dtypes"] if torch.__version__ >= "2.5" else [])]
# The efficient back end multiplies FP32 on tensor cores.
_SPLIT = {"matmul": "tf32x3"}

_declare("pytorch.sdpa", None, _MIXED, dtypes=ALL_DTYPES, precision=_SPLIT, **_ON_A_GPU)
_declare("pytorch.sdpa", None, _MIXED, dtypes=ALL_DTYPES, devices="cpu", promises=_PROMISES)
_declare("pytorch.sdpa.math", "MATH", _MIXED, dtypes=ALL_DTYPES, promises=_PROMISES)
_declare(
    "pytorch.sdpa.flash",
    "FLASH_ATTENTION",
    [*_SHAPES, "offsets"],
    dtypes=ALL_DTYPES,
    devices="cpu",
    promises=_PROMISES,
)
_declare(
    "pytorch.sdpa.efficient",
    "EFFICIENT_ATTENTION",
    ["unequal_lengths", "unequal_dims", "strides", "offsets", "inference"],
    dtypes=ALL_DTYPES,
    sizes=_aligned(256),
    precision=_SPLIT,
    **_ON_A_GPU,
)
if torch.__version__ >= "2.3":
    _declare(
        "pytorch.sdpa.cudnn",
        "CUDNN_ATTENTION",
        [*_SHAPES, "unequal_dims", "offsets"],
        dtypes=HALF_DTYPES,
        sizes=_aligned(128),
        versions=UNTRIED,
        **_ON_A_GPU,
    )
else:
    absent["pytorch.sdpa.cudnn"] = "it needs PyTorch 2.3"
