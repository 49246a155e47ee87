"""Gates, rotation and dropout around a norm, through each command."""

import json

import numpy as np
import pytest
from conftest import BUILD
from exported import export, python_passes, write_case

pytestmark = pytest.mark.skipif(
    not (BUILD / "lib/kernfuzz/faulty.so").exists(), reason="this build has no Highway"
)
SEEDED = ("--seed", 1, "--jobs", 1)
CORRECT = "cpu.staged_rms_norm"
X = {"x": {"shape": [4, 8]}}

# It draws a new mask in each call, and yet promises to be repeatable.
UNSEEDED = """
import numpy as np
import kernfuzz

@kernfuzz.target("rms_norm", framework="numpy", outputs=OUTPUTS, sizes={"width": {"max": 64}},
                 promises=["repeatable", "batch_invariant"])
def norm(x, eps, dropout_p):
    kept = GENERATOR.random(x.shape) >= dropout_p
    x = x.astype(np.float64) * kept / (1 - dropout_p)
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps), kept

GENERATOR = np.random.default_rng(1)
"""


@pytest.mark.parametrize(
    ("fault", "feature", "cause"),
    [
        ("gate_slope_is_sigmoid", "gate", "gate_slope"),
        ("rotation_token_by_remainder", "cos", "rotation_by_row"),
        ("dropout_backward_new_mask", "dropout_p", "backward_mask"),
        ("dropout_not_scaled", "dropout_p", "dropout_unscaled"),
        ("dropout_same_mask_in_each_row", "dropout_p", "repeated_mask"),
        ("dropped_weights_backward_new_mask", "dropout_p", "backward_mask"),
    ],
)
def test_a_fault_is_found_explained_and_exported(kernfuzz, tmp_path, fault, feature, cause):
    result = kernfuzz("fuzz", f"faulty.{fault}", *SEEDED, "--with", feature, "--cases", 120)
    finding = result.report["findings"][0]
    assert finding["cause"] == cause
    case = tmp_path / finding["case"]
    correct = "cpu.dropout_attention" if fault.startswith("dropped_weights") else CORRECT
    assert kernfuzz("replay", correct, case).returncode == 0
    for target, passes in [(f"faulty.{fault}", False), (correct, True)]:
        test = tmp_path / f"test_{passes}.py"
        export(target, case, "pytest", test)
        assert python_passes(test) == passes


def test_a_kernel_with_no_seed_raises_no_alarm_and_cannot_be_exported(kernfuzz, tmp_path):
    (tmp_path / "mine.py").write_text(UNSEEDED.replace("OUTPUTS", '["dropout_mask"]'))
    result = kernfuzz("fuzz", "mine.py", *SEEDED, "--with", "dropout_p", "--cases", 100)
    assert result.returncode == 0, result.stdout + result.stderr
    case = write_case(tmp_path / "case.json", "rms_norm", X, params={"dropout_p": 0.5})
    assert kernfuzz("replay", "mine.py", case).returncode == 0
    result = kernfuzz("export", "mine.py", case, "--as", "pytest", "--out", "test_it.py")
    assert (result.returncode, "dropout_seed" in result.stderr) == (3, True), result.stderr


def test_a_target_with_dropout_must_return_its_mask(kernfuzz, tmp_path):
    (tmp_path / "mine.py").write_text(UNSEEDED.replace("OUTPUTS", "[]"))
    result = kernfuzz("fuzz", "mine.py", "--cases", 1)
    assert (result.returncode, 'list "dropout_mask"' in result.stderr) == (3, True), result.stderr


def tables(*shape):
    return {"cos": {"shape": shape}, "sin": {"shape": shape}}


@pytest.mark.parametrize(
    ("tensors", "params", "cause"),
    [
        ({"gate": {"shape": [4, 7]}}, {}, "tensors.gate: shape is [4, 7]"),
        ({}, {"gate_first": True}, 'there is no tensor "gate"'),
        ({"cos": {"shape": [4, 4]}}, {}, 'needs both "cos" and "sin"'),
        (tables(4, 8), {}, "at most 4 pairs"),
        (tables(3, 4), {}, "its 3 rows do not divide the 4 of x"),
        ({}, {"dropout_p": 1}, "below 1"),
        ({}, {"dropout_seed": 1}, "there is no dropout_p"),
    ],
)
def test_a_malformed_stage_is_an_error_with_its_cause(kernfuzz, tmp_path, tensors, params, cause):
    case = write_case(tmp_path / "case.json", "rms_norm", X | tensors, params=params)
    result = kernfuzz("replay", CORRECT, case)
    assert (result.returncode, cause in result.stderr) == (2, True), result.stderr


def test_minimize_takes_saved_heads_with_their_gate_and_angles(kernfuzz, tmp_path):
    random = np.random.default_rng(1).standard_normal
    shapes = {"x": (5, 3, 16), "gate": (5, 3, 16), "cos": (5, 8), "sin": (5, 8)}
    np.savez(tmp_path / "call.npz", **{n: random(s, np.float32) for n, s in shapes.items()})
    fault = "faulty.rotation_token_by_remainder"
    result = kernfuzz("minimize", fault, "--tensors", "call.npz", "--out", "small.json")
    assert result.returncode == 0, result.stdout + result.stderr
    tensors = json.loads((tmp_path / "small.json").read_text())["tensors"]
    assert (tensors["x"]["shape"], tensors["cos"]["shape"]) == ([4, 2], [2, 1])
    assert "gate" not in tensors
