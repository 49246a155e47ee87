# A custom autograd function with a common fault, and its fix. Its backward pass writes each
# segment's gradients into new memory, so tokens past the last segment keep whatever that held.
#     kernfuzz fuzz examples/packed_attention.py
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

import kernfuzz


def segments(cu_seqlens: Tensor) -> Iterator[slice]:
    ends = cu_seqlens.tolist()
    return map(slice, ends[:-1], ends[1:])


def weights_of(q: Tensor, k: Tensor, scale: float) -> Tensor:
    return (torch.einsum("qhd,khd->hqk", q, k) * scale).softmax(-1)


class PackedAttention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        cu_seqlens: Tensor,
        scale: float,
        allocate: Callable[[Tensor], Tensor],
    ) -> Tensor:
        ctx.save_for_backward(q, k, v, cu_seqlens)
        ctx.scale, ctx.allocate = scale, allocate
        out = torch.zeros_like(v)
        for s in segments(cu_seqlens):
            out[s] = torch.einsum("hqk,khd->qhd", weights_of(q[s], k[s], scale), v[s])
        return out

    @staticmethod
    def backward(ctx: Any, grad_out: Tensor) -> tuple[Any, ...]:
        q, k, v, cu_seqlens = ctx.saved_tensors
        grad_q, grad_k, grad_v = map(ctx.allocate, (q, k, v))
        for s in segments(cu_seqlens):
            weights = weights_of(q[s], k[s], ctx.scale)
            grad_weights = torch.einsum("qhd,khd->hqk", grad_out[s], v[s])
            delta = (weights * grad_weights).sum(-1, keepdim=True)
            grad_scores = weights * (grad_weights - delta) * ctx.scale
            grad_q[s] = torch.einsum("hqk,khd->qhd", grad_scores, k[s])
            grad_k[s] = torch.einsum("hqk,qhd->khd", grad_scores, q[s])
            grad_v[s] = torch.einsum("hqk,qhd->khd", weights, grad_out[s])
        return grad_q, grad_k, grad_v, None, None, None


@kernfuzz.target("attention")
def faulty(q: Tensor, k: Tensor, v: Tensor, cu_seqlens_q: Tensor, scale: float) -> Tensor:
    return PackedAttention.apply(q, k, v, cu_seqlens_q, scale, torch.empty_like)


@kernfuzz.target("attention")
def fixed(q: Tensor, k: Tensor, v: Tensor, cu_seqlens_q: Tensor, scale: float) -> Tensor:
    return PackedAttention.apply(q, k, v, cu_seqlens_q, scale, torch.zeros_like)
