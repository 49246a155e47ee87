"""Sound kernels that round as those of a GPU do, for a CPU. Each `*.strict` declares too little."""

import inspect
from functools import partial

import torch

import kernfuzz


def keep_bits(x, count):
    """Cuts the fraction, as a tensor core does."""
    return (x.contiguous().view(torch.int32) & -(1 << (23 - count))).view(torch.float32)


def tf32(a, b):
    return keep_bits(a, 10) @ keep_bits(b, 10)


def tf32x3(a, b):
    return tf32(a - keep_bits(a, 10), b) + tf32(a, b - keep_bits(b, 10)) + tf32(a, b)


class Attention(torch.autograd.Function):
    """exp2 has the scale folded in, a 16-bit tanh has 11 bits, and dS comes from the rounded P."""

    @staticmethod
    def forward(context, q, k, v, scale, softcap, product):
        scores = product(q.float(), k.float().mT) * scale
        slope = torch.ones_like(scores)
        if softcap:
            tanh = keep_bits(torch.tanh(scores / softcap), 23 if q.dtype == torch.float32 else 11)
            scores, slope = softcap * tanh, 1 - tanh * tanh
        top = scores.amax(-1, keepdim=True)
        p = torch.exp2(scores * 1.442695 - top * 1.442695)
        total = p.sum(-1, keepdim=True)
        out = (product(p.to(q.dtype).float(), v.float()) / total).to(q.dtype)
        p = torch.exp2(scores * 1.442695 - (top + total.log()) * 1.442695).to(q.dtype)
        context.save_for_backward(q, k, v, out, p, slope)
        context.scale, context.product = scale, product
        return out

    @staticmethod
    def backward(context, grad_out):
        q, k, v, out, p, slope = (tensor.float() for tensor in context.saved_tensors)
        g, product = grad_out.float(), context.product
        ds = p * (product(g, v.mT) - (g * out).sum(-1, keepdim=True)) * slope
        ds = (ds * context.scale).to(grad_out.dtype).float()
        return product(ds, k), product(ds.mT, q), product(p.mT, g), None, None, None


class Softmax(torch.autograd.Function):
    """The backward pass starts from grad_out * out in the dtype, as PyTorch's does on a GPU."""

    @staticmethod
    def forward(context, x):
        out = x.float().softmax(-1).to(x.dtype)
        context.save_for_backward(out)
        return out

    @staticmethod
    def backward(context, grad_out):
        (out,) = context.saved_tensors
        terms = (grad_out * out).float()
        return terms - out.float() * terms.sum(-1, keepdim=True)


HALF = ["fp16", "bf16"]
SMALL = {"takes": ["unequal_lengths"], "sizes": {"queries": {"max": 512}, "keys": {"max": 512}}}


def declare_attention(name, product, dtypes, **precision):
    @kernfuzz.target("attention", name=name, dtypes=dtypes, precision=precision, **SMALL)
    def attention(q, k, v, scale, softcap):
        return Attention.apply(q, k, v, scale, softcap, product)


def declare_rounded_sum(name, **precision):
    declaration = {"dtypes": HALF, "lse": True, "backward": False, "precision": precision, **SMALL}

    @kernfuzz.target("attention", name=name, **declaration)
    def attention(q, k, v, scale):
        """The row's sum is that of the rounded weights, as in FlashInfer."""
        scores = q.float() @ k.float().mT * scale
        top = scores.amax(-1, keepdim=True)
        p = (scores - top).exp().to(q.dtype).float()
        total = p.sum(-1, keepdim=True)
        return p @ v.float() / total, (top + total.log())[..., 0]


def declare_softmax(name, **precision):
    @kernfuzz.target("softmax", name=name, dtypes=HALF, precision=precision)
    def softmax(x):
        return Softmax.apply(x)


declare_attention("half.sound", torch.matmul, HALF)
declare_attention("tf32.sound", tf32, "fp32", matmul="tf32")
declare_attention("tf32.strict", tf32, "fp32", matmul="tf32x3")
declare_attention("tf32x3.sound", tf32x3, "fp32", matmul="tf32x3")
declare_rounded_sum("row_sum.sound", row_sum="input")
declare_rounded_sum("row_sum.strict")
declare_softmax("softmax.sound", products="input")
declare_softmax("softmax.strict")


# Each kernel below has one arithmetic that must be declared. `slip` is 1, or else a plain fault.


def coarse_exp(x):
    """As a short polynomial gives it: up to 1e-4 off."""
    return x.exp() * (1 + 1e-4 * torch.sin(7 * x.clamp(min=-200) + 1))


def fp16_product(a, b):
    """A tensor core adds 16 terms at a time to an FP16 accumulator."""
    total = 0
    for first in range(0, a.shape[-1], 16):
        part = a[..., first : first + 16].float() @ b[..., first : first + 16, :].float()
        total = (total + part).half()
    return total.float()


def fused_attention(scores, v, exp=torch.exp, product=lambda p, v: p.float() @ v.float()):
    top = scores.amax(-1, keepdim=True)
    p = exp(scores - top)
    total = p.sum(-1, keepdim=True)
    return product(p.to(v.dtype), v) / total, (top + total.log())[..., 0]


def with_coarse_exp(q, k, v, scale, slip):
    return fused_attention(q.float() @ k.float().mT * (scale * slip), v, exp=coarse_exp)


def with_16_bit_scores(q, k, v, scale, slip):
    return fused_attention(((q @ k.mT) * (scale * slip)).float(), v)


def with_scaled_k(q, k, v, scale, slip):
    return fused_attention(q.float() @ (k * (scale * slip)).float().mT, v)


def with_fp16_accumulators(q, k, v, scale, slip):
    return fused_attention(fp16_product(q, k.mT) * (scale * slip), v, product=fp16_product)


def with_rounded_row_sum(q, k, v, scale, slip):
    scores = q.float() @ k.float().mT * (scale * slip)
    return fused_attention(scores, v, exp=lambda x: x.exp().to(q.dtype).float())


def eager_attention(q, k, v, scale, slip):
    """Every tensor between two steps is in the dtype, in the backward pass too."""
    k, v = (tensor.repeat_interleave(q.shape[1] // k.shape[1], 1) for tensor in (k, v))
    return (q @ k.mT * (scale * slip)).softmax(-1, dtype=torch.float32).to(q.dtype) @ v


def softmax_with_coarse_exp(x, slip):
    weights = coarse_exp((x.float() - x.amax(-1, keepdim=True)) * slip)
    return weights / weights.sum(-1, keepdim=True)


class NormFromOutput(torch.autograd.Function):
    """It saves no input, as Apex's LayerNorm does with `memory_efficient`."""

    @staticmethod
    def forward(context, x, weight, bias, eps, slip):
        centred = x.double() - x.double().mean(-1, keepdim=True)
        rstd = (centred.square().mean(-1, keepdim=True) + eps).rsqrt()
        out = (centred * rstd * weight + bias).to(x.dtype)
        context.save_for_backward(out, weight, bias, rstd * slip)
        return out

    @staticmethod
    def backward(context, grad_out):
        out, weight, bias, rstd = (tensor.double() for tensor in context.saved_tensors)
        h = (out - bias) / torch.where(weight == 0, 1, weight)
        g = grad_out.double()
        t = g * weight
        grad_x = rstd * (t - t.mean(-1, keepdim=True) - h * (t * h).mean(-1, keepdim=True))
        return grad_x, (g * h).sum(0), g.sum(0), None, None


def norm_from_output(x, weight, bias, eps, slip):
    return NormFromOutput.apply(x, weight, bias, eps, slip)


def norm_of_rounded_sum(x, residual, slip):
    total = (x + residual).double()
    return total * (total.square().mean(-1, keepdim=True) + 1e-5).rsqrt() * slip


def norm_of_exact_sum(x, residual):
    """Its backward pass has only the stored sum, as in FlashAttention's Triton norm."""
    exact = norm_of_rounded_sum(x.float(), residual.float(), 1).detach()
    rounded = norm_of_rounded_sum(x, residual, 1)
    return exact + (rounded - rounded.detach())


def declare_three(name, kernel, op, looser, strict=None, **declaration):
    """As `coarse.NAME.strict`, `.sound` and `.faulty`. The last two declare `looser`."""
    parameters = list(inspect.signature(kernel).parameters.values())[:-1]
    for kind, slip, keys in ("strict", 1, strict), ("sound", 1, looser), ("faulty", 1.125, looser):
        function = partial(kernel, slip=slip)
        function.__signature__ = inspect.Signature(parameters)
        label = f"coarse.{name}.{kind}"
        kernfuzz.target(op, name=label, **{"dtypes": HALF, **declaration, **(keys or {})})(function)


def declare_coarse_attention(kernel, key, value, **declaration):
    declaration = {"lse": True, "backward": False, **SMALL, **declaration}
    declare_three(key, kernel, "attention", {"precision": {key: value}}, **declaration)


declare_coarse_attention(with_coarse_exp, "exp", 1e-4)
declare_coarse_attention(with_16_bit_scores, "scores", "input")
declare_coarse_attention(with_scaled_k, "scaled_k", "input")
declare_coarse_attention(with_fp16_accumulators, "accumulator", "fp16", dtypes="fp16")
declare_coarse_attention(with_rounded_row_sum, "row_sum", "input")
declare_three(
    "eager",
    eager_attention,
    "attention",
    {"preset": "transformers"},
    **{**SMALL, "takes": ["unequal_lengths", "gqa"]},
)
declare_three(
    "softmax_exp",
    softmax_with_coarse_exp,
    "softmax",
    {"precision": {"exp": 1e-4}},
    dtypes="fp32",
    backward=False,
)
declare_three(
    "backward_from", norm_from_output, "layer_norm", {"precision": {"backward_from": "output"}}
)
# This key alone is looser by default.
EXACT_SUM = {"precision": {"residual_sum": "fp32"}}
declare_three("residual_sum", norm_of_rounded_sum, "rms_norm", {}, strict=EXACT_SUM)
kernfuzz.target("rms_norm", name="coarse.exact_sum.sound", dtypes=HALF, **EXACT_SUM)(
    norm_of_exact_sum
)
