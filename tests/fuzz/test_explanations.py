"""Mistakes of a first adapter. None of them is a planted fault."""

import pytest

KERNELS = """
import kernfuzz
import numpy as np

SMALL = {"queries": {"max": 12}, "keys": {"max": 12}, "head_dim": {"max": 4}}


def attention(**keywords):
    return kernfuzz.target("attention", framework="numpy", sizes=SMALL, **keywords)


def attend(q, k, v, allowed=True, scale=None):
    scores = q.astype(float) @ k.swapaxes(-1, -2) * (scale or q.shape[-1] ** -0.5)
    scores = np.where(allowed, scores, -np.inf)
    top = scores.max(-1, keepdims=True)
    weights = np.exp(scores - np.where(np.isinf(top), 0, top))
    return weights @ v / np.maximum(weights.sum(-1, keepdims=True), 1e-300)


def ahead(q, k):
    return np.arange(k.shape[2]) - np.arange(q.shape[2])[:, None]


@attention()
def blocked(q, k, v, mask):
    return attend(q, k, v, ~mask)


@attention(takes=["unequal_lengths"])
def bottom_right(q, k, v, causal):
    return attend(q, k, v, (ahead(q, k) <= k.shape[2] - q.shape[2]) | (not causal))


@attention()
def long_window(q, k, v, window):
    left, right = (np.inf if side < 0 else side + 1 for side in window)
    return attend(q, k, v, (-left <= ahead(q, k)) & (ahead(q, k) <= right))


@attention()
def unscaled(q, k, v):
    return attend(q, k, v, scale=1)


@kernfuzz.target("layer_norm", framework="numpy")
def unbiased(x, eps):
    centred = x - x.mean(-1, keepdims=True, dtype=float)
    return centred / np.sqrt((centred**2).sum(-1, keepdims=True) / max(x.shape[1] - 1, 1) + eps)


@kernfuzz.target("rms_norm", framework="numpy")
def gemma(x, weight, eps):
    return x / np.sqrt((x.astype(float) ** 2).mean(-1, keepdims=True) + eps) * (1.0 + weight)


@kernfuzz.target("rms_norm", framework="numpy")
def a_tenth_too_large(x, eps):
    return 1.1 * x / np.sqrt((x.astype(float) ** 2).mean(-1, keepdims=True) + eps)
"""


@pytest.mark.parametrize(
    ("name", "cause", "advice"),
    [
        ("blocked", "polarity", '"conventions": {"mask": "blocked"}'),
        ("bottom_right", "causal_alignment", '"causal_bottom_right"'),
        ("long_window", "window_off_by_one", "subtract 1"),
        ("unscaled", "unscaled", "Pass the scale on"),
        ("unbiased", "unbiased_variance", "n - 1"),
        ("gemma", "weight_plus_one", '"weight_offset"'),
        ("a_tenth_too_large", "", "out is the first to go wrong"),
    ],
)
def test_the_reading_is_named_and_an_unknown_one_is_not_guessed(
    kernfuzz, tmp_path, name, cause, advice
):
    (tmp_path / "kernels.py").write_text(KERNELS)
    result = kernfuzz("fuzz", f"kernels.py:{name}", "--cases", 100, "--seed", 1, "--jobs", 1)
    causes = {finding["cause"] for finding in result.report["findings"]}
    assert cause in causes
    assert causes <= {cause, ""}, "a further finding may go unexplained"
    assert advice in " ".join(result.stdout.split())
    assert ("likely:" in result.stdout) == bool(cause)


@pytest.mark.parametrize(
    ("fault", "dtype", "cause"),
    [
        ("output_summed_in_16_bits", "bf16", "narrow"),
        ("output_summed_in_16_bits", "fp16", "narrow"),
        ("weight_gradient_in_16_bits", "bf16", "narrow"),
        ("output_not_rescaled", "bf16", "running_maximum"),
    ],
)
def test_a_cause_needs_no_second_dtype(kernfuzz, fault, dtype, cause):
    options = ["--declare", f"dtypes={dtype}", "--cases", 200, "--seed", 1, "--jobs", 1]
    (finding,) = kernfuzz("fuzz", f"faulty.{fault}", *options).report["findings"]
    assert finding["cause"] == cause


@pytest.mark.parametrize("layout", ["paged", "packed"])
def test_a_misplaced_window_is_named_in_a_ragged_call(kernfuzz, layout):
    options = ["--declare", f"requires+={layout}", "--cases", 200, "--seed", 1, "--jobs", 1]
    (finding,) = kernfuzz("fuzz", "faulty.window_off_by_one", *options).report["findings"]
    assert finding["cause"] == "window_off_by_one"
