"""The error model admits the rounding of sound GPU kernels, and no more than they declare."""

import json

import pytest
from conftest import ROOT
from python_support import assert_clean, fuzz, write

pytest.importorskip("torch")
MODELS = ROOT / "tests/support/gpu_arithmetic.py"


def test_kernels_that_round_as_a_gpu_does_pass(kernfuzz):
    assert_clean(fuzz(kernfuzz, f"{MODELS}:*.sound", cases=150), judged=100)


ADVICE = {
    "accumulator": "precision.accumulator=fp16",
    "backward_from": "precision.backward_from=output",
    "eager": "precision.scores=input",
    "exp": "precision.exp=0.0001",
    "residual_sum": "precision.residual_sum=input",
    "row_sum": "precision.row_sum=input",
    "scaled_k": "precision.scaled_k=input",
    "scores": "precision.scores=input",
    "softmax_exp": "precision.exp=",
}


def failing(result):
    """The text of the wrong-value findings of each `coarse.NAME.*`."""
    texts = {}
    for finding in result.report["findings"]:
        if finding["check"] == "mismatch":
            name = finding["target"].split(".")[-2]
            texts[name] = texts.get(name, "") + json.dumps(finding)
    return texts


@pytest.mark.nightly
def test_a_coarser_arithmetic_fails_until_it_is_declared_and_the_finding_names_its_key(kernfuzz):
    texts = failing(fuzz(kernfuzz, f"{MODELS}:coarse.*.strict", cases=30))
    assert set(texts) == set(ADVICE)
    assert [name for name, text in texts.items() if f"--declare {ADVICE[name]}" not in text] == []


def test_a_plain_fault_is_found_under_each_looser_declaration(kernfuzz, tmp_path):
    rows = {"shape": [2, 16]}
    channels = {"shape": [16]}
    calls = {
        "attention": ("fp16", {name: {"shape": [1, 1, 16, 16]} for name in "qkv"}),
        "softmax": ("fp32", {"x": rows}),
        "layer_norm": ("bf16", {"x": rows, "weight": channels, "bias": channels}),
        "rms_norm": ("bf16", {"x": rows, "residual": rows}),
    }
    for op, (dtype, tensors) in calls.items():
        case = {"format": 1, "op": op, "dtype": dtype, "tensors": tensors}
        (tmp_path / f"{op}.json").write_text(json.dumps(case))
    result = kernfuzz("replay", f"{MODELS}:coarse.*.faulty", *(f"{op}.json" for op in calls))
    assert set(failing(result)) == set(ADVICE)


def test_the_sum_may_be_rounded_to_a_narrower_residual_unless_it_is_declared_exact(
    kernfuzz, tmp_path
):
    # BF16 rounds the sum, [1.00390625, 1.01171875], to [1, 1.015625].
    tensors = {
        "x": tensor([1, 2], 1, 1),
        "residual": {**tensor([1, 2], 1 / 256, 3 / 256), "dtype": "bf16"},
    }
    case = {"format": 1, "op": "rms_norm", "dtype": "fp32", "tensors": tensors}
    (tmp_path / "case.json").write_text(json.dumps(case))
    source = """
        @kernfuzz.target("rms_norm", takes=["mixed_dtypes"], backward=False)
        def mine(x, residual):
            total = (x + residual).to(residual.dtype).float()
            return total * (total.square().mean(-1, keepdim=True) + 1e-5).rsqrt()
    """
    replay = ["replay", write(tmp_path, source), "case.json"]
    assert_clean(kernfuzz(*replay))
    assert kernfuzz(*replay, "--declare", "precision.residual_sum=fp32").returncode == 1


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
    result = kernfuzz("replay", f"{MODELS}:[!c]*", "cases")
    judged = [t["judged"] + t["ill_conditioned"] for t in result.report["targets"]]
    assert sorted(judged) == [1] * 5 + [2] * 3
    failed = [(f["target"].rpartition(":")[2], f["check"]) for f in result.report["findings"]]
    assert sorted(failed) == [
        (f"{name}.strict", "mismatch") for name in ("row_sum", "softmax", "tf32")
    ]
    for advice in ('"matmul": "tf32"', '"products": "input"', '"row_sum": "input"'):
        assert advice in " ".join(result.stdout.split())
