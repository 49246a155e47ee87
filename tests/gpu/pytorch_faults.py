"""The faults of PyTorch's GPU kernels, with no harness.

A test states the right value and shows that the library misses it. One that starts to fail means
that the fault is fixed in the installed version.
"""

import unittest

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel


def rows(*values):
    """One head, in which each token repeats its value 8 times."""
    column = torch.tensor(values, dtype=torch.float32, device="cuda")
    return column[None, None, :, None].repeat(1, 1, 1, 8).requires_grad_()


def two_equal_keys(backend, bias):
    """The output for the values 1 and 3, and the weight that the backward pass gives each."""
    v, mask = rows(1, 3), torch.full((1, 2), bias, device="cuda")
    with sdpa_kernel(backend):
        out = torch.nn.functional.scaled_dot_product_attention(rows(0), rows(0, 0), v, mask)
    out.sum().backward()
    return out[0, 0, 0, 0].item(), v.grad[0, 0, 0, 0].item()


class EfficientAttention(unittest.TestCase):
    def test_the_least_bias_empties_a_row(self):
        least = torch.finfo(torch.float32).min
        assert two_equal_keys(SDPBackend.MATH, least) == (2, 0.5)
        assert two_equal_keys(SDPBackend.EFFICIENT_ATTENTION, least)[0] == 0

    def test_one_lse_cannot_hold_a_mask_like_bias(self):
        assert two_equal_keys(SDPBackend.MATH, -1e9) == (2, 0.5)
        assert two_equal_keys(SDPBackend.EFFICIENT_ATTENTION, -1e9) == (2, 1)


class FlashAttention(unittest.TestCase):
    def test_a_negative_scale_turns_masked_scores_into_inf(self):
        one = rows(1).half()
        for backend, is_nan in [(SDPBackend.MATH, False), (SDPBackend.FLASH_ATTENTION, True)]:
            with sdpa_kernel(backend):
                out = torch.nn.functional.scaled_dot_product_attention(one, one, one, scale=-1)
            assert out.isnan().all().item() == is_nan


seen_in_2_10 = unittest.skipUnless(torch.__version__ < "2.11", "it was seen in PyTorch 2.10")


@seen_in_2_10
class LayerNorm(unittest.TestCase):
    def test_past_65536_rows_the_gradient_of_a_bias_needs_that_of_the_weight(self):
        def gradient(count):
            x, weight = torch.zeros(count, 1, device="cuda"), torch.ones(1, device="cuda")
            bias = torch.zeros(1, device="cuda", requires_grad=True)
            torch.nn.functional.layer_norm(x, [1], weight, bias).backward(torch.ones_like(x))
            return bias.grad.item()

        assert (gradient(65536), gradient(65537)) == (65536, 0)


@seen_in_2_10
class GroupNorm(unittest.TestCase):
    def test_the_mean_is_rounded_to_16_bits(self):
        x = torch.tensor([[128, 129]], dtype=torch.bfloat16, device="cuda")
        assert torch.group_norm(x.float(), 1, eps=0).tolist() == [[-1, 1]]
        assert torch.group_norm(x, 1, eps=0).tolist() == [[0, 2]]

    def test_a_small_eps_is_lost_in_fp16(self):
        x = torch.zeros(1, 2, dtype=torch.float16, device="cuda")
        assert torch.group_norm(x.float(), 1, eps=1e-9).tolist() == [[0, 0]]
        assert torch.group_norm(x, 1, eps=1e-9).isnan().all()

    def test_a_bias_with_no_weight_has_no_gradient(self):
        bias = torch.zeros(2, device="cuda", requires_grad=True)
        out = torch.group_norm(torch.zeros(1, 2, device="cuda"), 1, None, bias)
        with self.assertRaisesRegex(RuntimeError, "does not have a device"):  # noqa: PT027
            out.sum().backward()


if __name__ == "__main__":
    unittest.main(verbosity=2)
