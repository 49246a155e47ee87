"""The faults that only the ready-made Python targets find, in plain PyTorch and JAX.

A test states the right value and shows that the library misses it. One that starts to fail means
that the fault is fixed in the installed version.
"""

import math

import pytest
from python_support import framework, run

torch = pytest.importorskip("torch")


def jagged_sdpa(*tensors):
    nested = [
        torch.nested.nested_tensor_from_jagged(t.view(-1, 1, 1), torch.tensor([0, len(t)]))
        for t in tensors
    ]
    out = torch.nn.functional.scaled_dot_product_attention(*(t.transpose(1, 2) for t in nested))
    return out.transpose(1, 2).values()


def test_the_fast_path_of_mha_gives_nan_for_a_row_that_the_other_path_gives_zeros():
    module = torch.nn.MultiheadAttention(2, 2, batch_first=True)
    x, padding = torch.ones(1, 1, 2), torch.tensor([[True]])
    assert module(x, x, x, padding, need_weights=False)[0].tolist() == [[[0, 0]]]
    with torch.inference_mode():
        assert module.eval()(x, x, x, padding, need_weights=False)[0].isnan().all()


def test_jagged_sdpa_rounds_its_scores_to_16_bits():
    q, k, v = (torch.tensor(t, dtype=torch.bfloat16) for t in ([1.5], [171, 170], [0, 1]))
    dense = torch.nn.functional.scaled_dot_product_attention(*(t[None, :, None] for t in (q, k, v)))
    assert dense.item() == pytest.approx(1 / (1 + math.exp(256.5 - 255)), abs=0.002)
    assert jagged_sdpa(q, k, v).item() == pytest.approx(1 / (1 + math.exp(256 - 255)), abs=0.002)


def test_jagged_sdpa_backward_takes_a_storage_for_its_tensor():
    x = torch.ones(1, requires_grad=True)
    jagged_sdpa(x, x, x).backward(torch.ones(1, 1, 1))
    with pytest.raises(RuntimeError, match="split_with_sizes"):
        jagged_sdpa(x, x, x).backward(torch.ones(2, 1, 1)[1:])


@pytest.mark.parametrize("norm", ["layer_norm", "group_norm"])
def test_an_fp32_bias_with_no_weight_passes_forward_and_raises_backward(norm):
    x = torch.zeros(2, 2, dtype=torch.bfloat16, requires_grad=True)
    weight, bias = torch.ones(2), torch.zeros(2, requires_grad=True)
    function, extent = getattr(torch.nn.functional, norm), [2] if norm == "layer_norm" else 1
    function(x, extent, weight, bias).sum().backward()
    out = function(x, extent, None, bias)
    with pytest.raises(RuntimeError, match="expected scalar type"):
        out.sum().backward()


IN_JAX = """
import jax
import numpy as np

def keys(*rows, dtype="float32"):
    return np.array(rows, dtype).reshape(1, len(rows), 1, -1)

def grad_q(q, k, v, grad_out, **options):
    attend = lambda q: jax.nn.dot_product_attention(q, k, v, **options)
    return np.array(jax.jit(lambda q: jax.vjp(attend, q)[1](grad_out)[0])(q))

first = np.array([[True, False]])

# A row that a bias empties, and that the loss ignores: 0.
assert np.isnan(grad_q(keys(1), keys(0), keys(1), keys(0), bias=np.float32([[-np.inf]])))

# A masked score is -0.7 times the greatest FP32, so it beats a key biased by the least: 1.
bias = np.float32([[np.finfo("float32").min, 0]])
assert jax.nn.dot_product_attention(keys(0), keys(0, 0), keys(1, 5), bias, first) == 5

# grad_out times a masked row of V overflows FP16, and is then multiplied by 0: 0.
zero, one, large = ([value] * 16 for value in (0, 1, 4096))
half = [keys(*rows, dtype="float16") for rows in ([zero], [zero, zero], [one, large], [one])]
assert np.isnan(grad_q(*half, mask=first)).all()

# One-pass variance: -1 and 1.
x = np.float32([4096, 4097])
assert np.allclose(jax.nn.standardize(x, algorithm="stable"), [-1, 1], atol=1e-3)
assert abs(jax.nn.standardize(x)[1] - 1) > 0.25
"""


@pytest.mark.nightly
def test_the_faults_of_jax():
    run(framework("jax"), "-c", IN_JAX)
