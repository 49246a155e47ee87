"""Each fault in docs/faults-found.md, in plain PyTorch with no harness.

A test states the right value and shows that PyTorch misses it. One that starts to fail means that
the fault is fixed in the installed PyTorch.
"""

import contextlib
import math
import os
import signal

import pytest

torch = pytest.importorskip("torch")
torch.set_num_threads(1)
F = torch.nn.functional
sdpa = F.scaled_dot_product_attention

NORMS = {
    "layer_norm": lambda x, eps: F.layer_norm(x, x.shape[1:], eps=eps),
    "group_norm": lambda x, eps: F.group_norm(x, 1, eps=eps),
}


def column(*values, **options):
    return torch.tensor(values, **options).view(1, 1, -1, 1)


def test_sdpa_causal_with_a_negative_scale():
    q, k, v = column(1.0), column(1.0, 1.0), column(1.0, 3.0)
    assert sdpa(q, k, v, is_causal=True, scale=1).item() == 1  # key 0 alone, whatever the scale
    assert sdpa(q, k, v, is_causal=True, scale=-1).isnan()


def test_sdpa_causal_with_a_negative_scale_in_16_bits():
    ones = torch.ones(1, 1, 16, 1, dtype=torch.bfloat16)
    assert sdpa(ones[:, :, :1], ones, ones, is_causal=True, scale=-1).item() == 0  # 1


def test_sdpa_swallows_a_nan_query():
    assert sdpa(column(math.nan), column(1.0), column(1.0)).item() == 0  # NaN


def test_sdpa_accepts_k_and_v_of_different_lengths():
    # It reads past the end of k, so k is a view of something longer.
    k = column(0.0, 0.0, 0.0)[:, :, :2]
    assert sdpa(column(0.0), k, column(1.0, 2.0, 6.0)).item() == 3  # an error


def test_sdpa_gradient_of_a_row_that_is_biased_throughout():
    v = column(1.0, 3.0, requires_grad=True)
    v.retain_grad()
    bias = torch.full((1, 2), torch.finfo(torch.float32).min)
    out = sdpa(column(0.0), column(0.0, 0.0), v, bias)
    out.backward()
    assert out.item() == 2  # so each weight is 0.5, and so is each gradient
    assert v.grad.flatten().tolist() == [1, 1]


def test_sdpa_with_no_keys_in_fp16():
    none = torch.zeros(1, 1, 0, 1, dtype=torch.float16)
    assert not sdpa(column(1, 1, dtype=torch.float16), none, none).any()
    assert sdpa(column(32768, 32768, dtype=torch.float16), none, none).isnan().all()


def test_the_gradient_of_sdpa_with_no_keys_in_fp16():
    none = torch.zeros(1, 1, 0, 1, dtype=torch.float16)
    q = torch.zeros(1, 1, 2, 1, dtype=torch.float16, requires_grad=True)
    sdpa(q, none, none).backward(column(32768, 32768, dtype=torch.float16))
    assert q.grad.isnan().all()  # 0


def test_sdpa_accepts_no_kv_head_and_its_math_operator_dies_of_it():
    q, none = torch.ones(1, 2, 1, 1), torch.ones(1, 0, 1, 1)
    assert sdpa(q, none, none, enable_gqa=True).shape == q.shape  # an error
    if (child := os.fork()) == 0:
        signal.signal(signal.SIGFPE, signal.SIG_DFL)  # GMP, if it is loaded, has a handler
        with contextlib.suppress(RuntimeError):
            torch._scaled_dot_product_attention_math(q, none, none, enable_gqa=True)
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGFPE  # an error


@pytest.mark.parametrize(
    ("heads", "incoming", "right"), [(300, [1], 300), (1, [4] * 64 + [1 / 64] * 640, 266)]
)
def test_sdpa_adds_grad_v_in_16_bits(heads, incoming, right):
    grad_out = column(*incoming, dtype=torch.bfloat16).repeat(1, heads, 1, 1)
    v = torch.ones(1, 1, 1, 1, dtype=torch.bfloat16, requires_grad=True)
    sdpa(torch.zeros_like(grad_out), torch.zeros_like(v), v, enable_gqa=True).backward(grad_out)
    assert grad_out.float().sum().bfloat16().item() == right  # the one key has all the weight
    assert v.grad.item() == 256


def test_layer_norm_adds_its_bias_gradient_in_16_bits():
    x = torch.zeros(300, 2, dtype=torch.bfloat16)
    bias = torch.zeros(2, dtype=torch.bfloat16, requires_grad=True)
    F.layer_norm(x, [2], torch.ones_like(bias), bias).sum().backward()
    assert bias.grad.tolist() == [256, 256]  # 300, which BF16 holds exactly


@pytest.mark.parametrize("norm", NORMS)
def test_backward_uses_a_mean_that_was_rounded_to_16_bits(norm):
    x = torch.tensor([[128, 129]], dtype=torch.bfloat16, requires_grad=True)
    NORMS[norm](x, 0)[0, 1].backward()
    assert x.grad.abs().max() >= 1  # with two elements and no eps, out is [-1, 1] for any x: so 0


@pytest.mark.parametrize("norm", NORMS)
def test_backward_uses_an_rstd_that_overflowed_fp16(norm):
    x = torch.zeros(1, 2, dtype=torch.float16, requires_grad=True)
    NORMS[norm](x, 1e-12).backward(torch.zeros_like(x))
    assert x.grad.isnan().all()  # no gradient came in, so 0


def test_group_norm_takes_a_one_pass_variance_on_channels_last_input():
    x = torch.tensor([4096.0, 4097.0]).repeat(2).view(1, 2, 1, 2)
    right = pytest.approx(0.5 / math.sqrt(0.25 + 1e-5), rel=1e-3)
    assert F.group_norm(x, 1).max().item() == right
    assert F.group_norm(x.contiguous(memory_format=torch.channels_last), 1).max().item() > 100


def test_log_softmax_rounds_its_sum_to_16_bits():
    out = torch.tensor([0, -6], dtype=torch.bfloat16).log_softmax(0)
    assert out[0].item() == 0  # -log(1 + exp(-6)) = -0.00248
    assert torch.tensor([0.0, -6.0]).log_softmax(0).bfloat16()[0].item() < -0.0024
