"""What a kernel's author writes today: Hypothesis and PyTorch against FP64 autograd.

Its generators already know about empty rows and near-constant rows. Each check runs the kernel
forward and backward, and raises AssertionError on a mismatch.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from torch import Tensor
from torch.nn import functional

Example = dict[str, Any]
Kernel = Callable[..., Tensor]

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
# Chosen by trial. Each is multiplied by max(1, max|reference|).
TOLERANCES = {"fp32": 1e-4, "bf16": 4e-2, "fp16": 5e-3}
EPS = 1e-5

seeds = st.integers(0, 2**16)
dtypes = st.sampled_from(list(DTYPES))
lengths = st.integers(1, 64) | st.sampled_from([31, 32, 33, 127, 128, 129])


def run(
    kernel: Kernel, inputs: Sequence[Tensor], grad_out: Tensor, dtype: torch.dtype | None = None
) -> list[Tensor]:
    leaves = [x.detach().to(dtype or x.dtype).requires_grad_() for x in inputs]
    out = kernel(*leaves)
    return [out.detach(), *torch.autograd.grad(out, leaves, grad_out.to(out.dtype))]


def compare(
    kernel: Kernel, reference: Kernel, inputs: Sequence[Tensor], grad_out: Tensor, dtype: str
) -> None:
    results = run(kernel, inputs, grad_out)
    for result, right in zip(results, run(reference, inputs, grad_out, torch.float64)):
        error = (result.double() - right).abs().max().item()
        assert error <= TOLERANCES[dtype] * max(1.0, right.abs().max().item())


def attention(q: Tensor, k: Tensor, v: Tensor, allowed: Tensor, bias: Tensor | float = 0) -> Tensor:
    live = allowed.any(-1, keepdim=True)
    scores = (q @ k.mT / math.sqrt(q.size(-1)) + bias).masked_fill(~allowed, -math.inf)
    return (scores.masked_fill(~live, 0).softmax(-1) * live) @ v


def masks(batch: int, keys: int, most_left: int) -> st.SearchStrategy[Example]:
    pad = st.tuples(st.just(0) | st.integers(0, most_left), st.just(0) | st.integers(0, keys - 1))
    return st.fixed_dictionaries(
        {
            "causal": st.booleans(),
            "window": st.just(0) | st.integers(1, 8),
            "drop": st.sampled_from([0, 0, 0.5]),
            "pad": st.lists(pad, min_size=batch, max_size=batch),
        }
    )


def allowed_keys(example: Example, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """The mask of the scores, and that of the keys."""
    mask, queries, keys = example["mask"], example["queries"], example["keys"]
    i, j = torch.arange(queries)[:, None], torch.arange(keys)
    allowed = torch.ones(example["batch"], 1, queries, keys, dtype=torch.bool)
    if mask["causal"]:
        allowed &= j <= i
    if mask["window"]:
        allowed &= (i - j).abs() < mask["window"]
    if mask["drop"]:
        allowed &= torch.rand(allowed.shape, generator=generator) >= mask["drop"]
    return allowed, torch.stack([(j >= left) & (j < keys - right) for left, right in mask["pad"]])


@st.composite
def sdpa_examples(draw: st.DrawFn) -> Example:
    batch, keys = draw(st.integers(1, 2)), draw(lengths)
    return {
        "batch": batch,
        "heads": draw(st.integers(1, 4)),
        "queries": draw(lengths),
        "keys": keys,
        "head_dim": draw(st.sampled_from([1, 8, 16, 64])),
        "dtype": draw(dtypes),
        "mask": draw(masks(batch, keys, keys)),
        "encoding": draw(st.sampled_from(["bool", "-inf", "min"])),
        "seed": draw(seeds),
    }


def check_sdpa(e: Example) -> None:
    generator, dtype = torch.Generator().manual_seed(e["seed"]), DTYPES[e["dtype"]]
    q, k, v, grad_out = (
        torch.randn(e["batch"], e["heads"], e[n], e["head_dim"], generator=generator).to(dtype)
        for n in ("queries", "keys", "keys", "queries")
    )
    allowed, keys = allowed_keys(e, generator)
    mask = allowed = allowed & keys[:, None, None]
    bias: Tensor | float = 0
    if e["encoding"] != "bool":
        blocked = -math.inf if e["encoding"] == "-inf" else torch.finfo(dtype).min
        mask = torch.zeros(allowed.shape, dtype=dtype).masked_fill(~allowed, blocked)
    if e["encoding"] == "min":  # a finite mask is only a bias
        allowed, bias = torch.ones_like(allowed), mask.double()
    compare(
        lambda q, k, v: functional.scaled_dot_product_attention(q, k, v, mask),
        lambda q, k, v: attention(q, k, v, allowed, bias),
        (q, k, v),
        grad_out,
        e["dtype"],
    )


@st.composite
def mha_examples(draw: st.DrawFn) -> Example:
    batch, length = draw(st.integers(1, 3)), draw(st.integers(1, 32))
    return {
        "batch": batch,
        "queries": length,
        "keys": length,
        "heads": draw(st.integers(1, 4)),
        "head_dim": draw(st.integers(1, 8)),
        "mask": draw(masks(batch, length, length - 1)),
        "seed": draw(seeds),
    }


def check_mha(e: Example) -> None:
    generator = torch.Generator().manual_seed(e["seed"])
    batch, length, heads = e["batch"], e["keys"], e["heads"]
    width = heads * e["head_dim"]
    inputs = [
        torch.randn(shape, generator=generator) / scale
        for shape, scale in [
            ((batch, length, width), 1),
            ((3 * width, width), width**0.5),
            ((width, width), width**0.5),
        ]
    ]
    allowed, keys = allowed_keys(e, generator)
    both = allowed & keys[:, None, None]
    live = both.any(-1)[:, 0, :, None]  # the loss ignores empty rows
    module = torch.nn.MultiheadAttention(width, heads, bias=False, batch_first=True)

    def kernel(x: Tensor, w_in: Tensor, w_out: Tensor) -> Tensor:
        blocked = ~allowed.expand(batch, heads, length, length).flatten(0, 1)
        weights = {"in_proj_weight": w_in, "out_proj.weight": w_out}
        options = {"key_padding_mask": ~keys, "attn_mask": blocked}
        out = torch.func.functional_call(module, weights, (x, x, x), options)[0]
        return torch.where(live, out, 0)

    def reference(x: Tensor, w_in: Tensor, w_out: Tensor) -> Tensor:
        q, k, v = (x @ w_in.T).view(batch, length, 3, heads, -1).permute(2, 0, 3, 1, 4)
        return attention(q, k, v, both).transpose(1, 2).reshape(batch, length, width) @ w_out.T

    grad_out = torch.randn(batch, length, width, generator=generator)
    compare(kernel, reference, inputs, grad_out, "fp32")


def norm_examples(dtype: st.SearchStrategy[str]) -> st.SearchStrategy[Example]:
    return st.fixed_dictionaries(
        {
            "rows": st.integers(1, 8),
            "width": st.integers(1, 64) | st.integers(1, 8192),
            "dtype": dtype,
            "offset": st.just(0) | st.integers(-128, 128),
            "kind": st.sampled_from(["normal", "near_constant"]),
            "outliers": st.integers(0, 4),
            "seed": seeds,
        }
    )


def two_passes(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    y = x - x.mean(-1, keepdim=True)
    return y * torch.rsqrt((y * y).mean(-1, keepdim=True) + EPS) * weight + bias


def one_pass(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """A planted fault."""
    y = x.float()
    mean = y.mean(-1, keepdim=True)
    rstd = torch.rsqrt((y * y).mean(-1, keepdim=True) - mean * mean + EPS)
    return ((y - mean) * rstd * weight + bias).to(x.dtype)


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.layer_norm(x, weight.shape, weight, bias, EPS)


def check_norm(e: Example, kernel: Kernel = layer_norm) -> None:
    generator, dtype = torch.Generator().manual_seed(e["seed"]), DTYPES[e["dtype"]]
    shape = (e["rows"], e["width"])
    if e["kind"] == "normal":
        x = (torch.randn(shape, generator=generator) + e["offset"]).to(dtype)
    else:
        x = torch.full(shape, e["offset"], dtype=dtype)
        x[:, : e["outliers"]] = torch.nextafter(x[:, : e["outliers"]], x.new_zeros(()))
    weight, bias, grad_out = (
        torch.randn(size, generator=generator).to(dtype) for size in (shape[1:], shape[1:], shape)
    )
    compare(kernel, two_passes, (x, weight, bias), grad_out, e["dtype"])


@dataclass(frozen=True)
class Test:
    examples: st.SearchStrategy[Example]
    check: Callable[[Example], None]

    def drive(self, body: Callable[[Example], None], start: int, count: int) -> None:
        """Hands `body` examples until one raises, and then shrinks that one."""
        options = settings(
            max_examples=count,
            deadline=None,
            database=None,
            report_multiple_bugs=False,
            phases=[Phase.generate, Phase.shrink],
            suppress_health_check=list(HealthCheck),
        )
        seed(start)(options(given(self.examples)(lambda example: body(example))))()


SDPA = Test(sdpa_examples(), check_sdpa)
LAYER_NORM = Test(norm_examples(dtypes), check_norm)
EMPTY_ROW = Test(mha_examples(), check_mha)
ONE_PASS = Test(norm_examples(st.just("bf16")), lambda example: check_norm(example, one_pass))
