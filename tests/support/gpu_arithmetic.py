"""Sound kernels that round as those of a GPU do, for a CPU. Each `*.strict` declares too little."""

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
