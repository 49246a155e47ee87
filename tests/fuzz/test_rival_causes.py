"""Shrunk cases on which a wrong guess fits, unless a control experiment rules it out."""

import json

import pytest


def column(*values):
    return {"shape": [1, 1, len(values), 1], "values": list(values)}


def row(*values, **more):
    return {"shape": [1, len(values)], "values": list(values), **more}


def attention(k, v, dtype="fp32", params=None, **more):
    tensors = {"q": column(1), "k": column(*k), "v": column(*v), **more}
    case = {"op": "attention", "dtype": dtype, "params": params or {}, "tensors": tensors}
    return case | {"call": {"gradients": []}}


ZERO = {"shape": [1], "values": [0]}

# The fault, the case, and the cause that would be true of it.
CASES = {
    "a row that is zeros without any NaN": (
        "alignment_ignores_seqused",
        attention(
            [0, 0],
            [1, 0],
            params={"causal": "bottom_right", "window": [0, -1], "seqused_k": [1]},
            bias=row(-128, 0),
            sinks=ZERO,
        ),
        "alignment_to_stored_keys",
    ),
    "bits that FP16 reads as NaN": (
        "bias_read_as_query_dtype",
        attention([0], [1], "fp16", bias=row(1.2537842, dtype="fp32")),
        "dtype",
    ),
    "one key, on which many readings agree": (
        "diagonal_always_unmasked",
        attention([0], [1], key_mask=row(0)),
        "mask_leak",
    ),
    "zeros that come from a masked key": (
        "finite_mask_value",
        attention([0, 0], [0, 1], mask=row(0, 1), bias=row(0, -524288)),
        "finite_mask",
    ),
    "sums that are exact at round lengths": (
        "group_one_pass_variance",
        {
            "op": "group_norm",
            "dtype": "fp32",
            "params": {"groups": 1},
            "tensors": {
                "x": {"shape": [1, 1, 3], "values": [1.046875, 1.015625, 1]},
                "weight": ZERO,
                "grad_out": {"shape": [1, 1, 3], "values": [1, 0, 0]},
            },
        },
        "one_pass_variance",
    ),
    "rounding that depends on the order of the keys": (
        "output_summed_in_16_bits",
        attention([0] + [-7.7] * 12, [1] * 13, "fp16"),
        "narrow",
    ),
}


@pytest.mark.parametrize(("fault", "case", "truth"), CASES.values(), ids=CASES)
def test_the_cause_is_true_or_left_out(kernfuzz, tmp_path, fault, case, truth):
    (tmp_path / "case.json").write_text(json.dumps({"format": 1} | case))
    result = kernfuzz("replay", f"faulty.{fault}", "case.json")
    assert result.returncode == 1, result.stdout + result.stderr
    assert {finding["cause"] for finding in result.report["findings"]} <= {truth, ""}


@pytest.mark.parametrize(
    ("fault", "seed", "truths"),
    [
        ("maximum_starts_at_zero", 5, {"maximum_from_zero"}),
        ("lse_saved_in_16_bits", 7, {"narrow", "saved_lse"}),
    ],
    ids=["an output of zeros", "an error within the wider bound of any reading"],
)
def test_what_every_reading_gives_supports_none(kernfuzz, fault, seed, truths):
    result = kernfuzz("fuzz", f"faulty.{fault}", "--seed", seed, "--cases", 1100, "--jobs", 1)
    causes = {finding["cause"] for finding in result.report["findings"]} - {""}
    assert causes
    assert causes <= truths
