"""The built-in CUDA kernels, on the emulated device."""

import json
from pathlib import Path

import pytest
from conftest import BUILD, CORPUS, ROOT, SMALL_CASES

pytestmark = pytest.mark.skipif(
    not (BUILD / "lib/kernfuzz/cuda.so").exists(), reason="built without nvcc"
)
EMULATED = ("--device", "emulated")
FAULTS = ROOT / "kernels/faulty/cuda/faults"
NEAR_CONSTANT_ROW = CORPUS / "layer_norm/near-constant-row.json"


def test_the_correct_kernels_raise_no_alarm(kernfuzz):
    result = kernfuzz("fuzz", "cuda.*", *EMULATED, "--cases", 200, "--seed", 1)
    assert result.returncode == 0, result.stdout
    assert (len(result.report["targets"]), result.report["refused"]) == (10, 0)


def test_the_nvfp4_norms_are_right_with_blackwells_conversions_too(kernfuzz):
    result = kernfuzz("fuzz", "cuda.nvfp4_*", "--arch", "sm_100", "--cases", 60, "--seed", 1)
    assert result.returncode == 0, result.stdout


def test_they_pass_the_cases_in_the_corpus_that_they_take(kernfuzz):
    result = kernfuzz("replay", "cuda.*", *SMALL_CASES, *EMULATED)
    assert result.returncode == 0, result.stdout


def test_one_pass_variance_gives_nan_on_the_near_constant_row(kernfuzz):
    result = kernfuzz("replay", "faulty.cuda_one_pass_variance", NEAR_CONSTANT_ROW, *EMULATED)
    assert [(f["check"], f["output"]) for f in result.report["findings"]] == [("non_finite", "out")]


@pytest.mark.parametrize(
    ("kernel", "inputs", "shape", "count"),
    [
        ("hopper_attention", "qkv", [1, 1, 40, 128], 6),
        ("hopper_rms_norm", "x", [1, 1040], 3),
        ("split_softmax", "x", [2, 520], 4),
    ],
)
def test_each_fault_of_synchronisation_is_found_at_its_statement(
    kernfuzz, tmp_path, kernel, inputs, shape, count
):
    tensors = {name: {"shape": shape} for name in inputs}
    family, op = kernel.split("_", 1)
    case = {"format": 1, "op": op, "dtype": "bf16", "tensors": tensors}
    (tmp_path / "steps.json").write_text(json.dumps(case))
    assert kernfuzz("replay", f"cuda.{kernel}", "steps.json", *EMULATED).returncode == 0
    report = kernfuzz("replay", f"faulty.cuda_{family}_*", "steps.json", *EMULATED).report
    located = set()
    for finding in report["findings"]:
        name, site = finding["target"].removeprefix("faulty.cuda_"), finding["site"]
        fault = (FAULTS / f"{name}.fault").read_text().splitlines()
        lines = Path(tmp_path, site["file"]).read_text().splitlines()[: site["line"]]
        # nvcc may give a statement of several lines its last one.
        statement = lines.pop()
        while not lines[-1].endswith((";", "{", "}")):
            statement = lines.pop() + statement
        assert any(line[4:] in statement for line in fault if line.startswith("at: ")), finding
        located.add(name)
    planted = [f for f in FAULTS.glob("*.fault") if f.read_text().startswith(f"op: {kernel}\n")]
    assert len(located) == len(planted) == count
    # They are compiled together, and yet another fault's kernels are not this one's.
    for target in report["targets"]:
        own = target["target"].removeprefix("faulty.cuda_")
        assert all(own in idle for idle in target["never_launched"])


def test_rows_past_the_grid_limit_are_an_invalid_launch_only_for_the_fault(kernfuzz, tmp_path):
    case = {"format": 1, "op": "softmax", "dtype": "fp16", "tensors": {"x": {"shape": [65536, 1]}}}
    (tmp_path / "tall.json").write_text(json.dumps(case))
    assert kernfuzz("replay", "cuda.softmax", "tall.json", *EMULATED).returncode == 0
    result = kernfuzz("replay", "faulty.cuda_grid_limit", "tall.json", *EMULATED)
    assert [f["site"]["kind"] for f in result.report["findings"]] == ["invalid_launch"]


@pytest.mark.parametrize(
    ("patch", "code", "verdict"),
    [("cuda.layer_norm_5120", 0, "accept"), ("faulty.cuda_one_pass_variance_clamped", 1, "reject")],
)
@pytest.mark.nightly
def test_verify_accepts_the_centred_variance_and_rejects_the_clamp(kernfuzz, patch, code, verdict):
    result = kernfuzz(
        *("verify", "--before", "faulty.cuda_one_pass_variance", "--after", patch, *EMULATED),
        *("--fixes", NEAR_CONSTANT_ROW, "--cases", 60, "--seed", 1),
    )
    assert (result.returncode, result.report["verdict"]) == (code, verdict), result.stdout
