"""The error model admits the rounding of sound GPU kernels, and no more than they declare."""

import json

import pytest
from conftest import ROOT
from python_support import assert_clean, fuzz

pytest.importorskip("torch")
MODELS = ROOT / "tests/support/gpu_arithmetic.py"


def test_kernels_that_round_as_a_gpu_does_pass(kernfuzz):
    assert_clean(fuzz(kernfuzz, f"{MODELS}:*.sound", cases=150), judged=100)


def tensor(shape, *values):
    return {"shape": shape, "values": values}


CASES = {
    # The second key's weight is 0 in FP16, and its grad_k is not.
    "weight_underflows": {
        "op": "attention",
        "dtype": "fp16",
        "tensors": {
            "q": tensor([1, 1, 1, 1], 1),
            "k": tensor([1, 1, 2, 1], 0, -18),
            "v": tensor([1, 1, 2, 1], 0, 1024),
            "grad_out": tensor([1, 1, 1, 1], 1),
        },
    },
    # The weights round up, and so does every product but the first.
    "products_round_apart": {
        "op": "softmax",
        "dtype": "bf16",
        "tensors": {
            "x": tensor([1, 255], *[0] * 255),
            "grad_out": tensor([1, 255], 191 / 128, *[193 / 128] * 254),
        },
    },
    # The second weight, 0.9982, is 1 in BF16. No rounding of Q could explain that.
    "row_sum_of_rounded_weights": {
        "op": "attention",
        "dtype": "bf16",
        "tensors": {
            "q": tensor([1, 1, 1, 1], 1),
            "k": tensor([1, 1, 2, 1], 0, -15 / 8192),
            "v": tensor([1, 1, 2, 1], 1, 2),
        },
    },
    "plain_fp32": {
        "op": "attention",
        "dtype": "fp32",
        "tensors": {name: {"shape": [1, 1, 4, 8]} for name in "qkv"},
    },
}


def test_the_worst_roundings_pass_only_where_they_are_declared(kernfuzz, tmp_path):
    (tmp_path / "cases").mkdir()
    for name, case in CASES.items():
        (tmp_path / f"cases/{name}.json").write_text(json.dumps({"format": 1, **case}))
    result = kernfuzz("replay", MODELS, "cases")
    judged = [t["judged"] + t["ill_conditioned"] for t in result.report["targets"]]
    assert sorted(judged) == [1] * 5 + [2] * 3
    failed = [(f["target"].rpartition(":")[2], f["check"]) for f in result.report["findings"]]
    assert sorted(failed) == [
        (f"{name}.strict", "mismatch") for name in ("row_sum", "softmax", "tf32")
    ]
    for advice in ('"matmul": "tf32"', '"products": "input"', '"row_sum": "input"'):
        assert advice in " ".join(result.stdout.split())
