"""Which patches `verify` accepts."""

import json

import pytest
from conftest import BUILD, CORPUS, needs_benchmark

PATCHED = BUILD / "tests/patched.so"
OFFSET_ROW = {
    "format": 1,
    "op": "layer_norm",
    "dtype": "fp32",
    "tensors": {"x": {"shape": [1, 3], "values": [1000.1, 1000.2, 1000.4]}},
}


def needs(*families):
    absent = [name for name in families if not (BUILD / f"lib/kernfuzz/{name}.so").exists()]
    return pytest.mark.skipif(bool(absent), reason=f"this build has no {absent}")


@pytest.fixture
def verify(kernfuzz, tmp_path):
    (tmp_path / "offset.json").write_text(json.dumps(OFFSET_ROW))

    def run(before, after, *options, cases=120, jobs=1, speed=False):
        before, after = (name if "." in name else f"{PATCHED}:{name}" for name in (before, after))
        return kernfuzz(
            *("verify", "--before", before, "--after", after, "--seed", 1, "--jobs", jobs),
            *("--cases", cases, *options, *(["--rounds", 20] if speed else ["--no-speed"])),
        )

    return run


def remark(finding, label):
    return next(r["text"] for r in finding["explanation"] if r["label"] == label)


def expect_accepted(result):
    assert (result.returncode, result.report["verdict"]) == (0, "accept"), result.stdout
    assert result.report["findings"] == result.report["newly_refused"] == []
    assert result.stdout.splitlines()[-1].startswith("accept")


def expect_rejected(result):
    assert (result.returncode, result.report["verdict"]) == (1, "reject"), result.stdout
    assert result.stdout.splitlines()[-1].startswith("reject")


@needs("cpu", "faulty")
@needs_benchmark
def test_centring_the_variance_is_accepted_and_its_cost_is_measured(verify):
    result = verify(
        "faulty.one_pass_variance", "cpu.layer_norm", "--fixes", "offset.json", speed=True
    )
    expect_accepted(result)
    report = result.report
    assert report["shared"] == []
    assert any("offset_row" in finding["needs"] for finding in report["fixed"])
    assert report["saved"] == [{"case": "offset.json", "change": "fixed", "fixes": True}]
    assert report["probes"] > 100
    assert 0 < report["bit_identical"] < 1
    out = report["accuracy"][0]
    assert out["after"]["mean_share"] < out["before"]["mean_share"]
    assert len(report["speed"]) == 3
    for timing in report["speed"]:
        assert 0 < timing["interval"][0] <= timing["ratio"] <= timing["interval"][1]
        assert timing["before_seconds"] > 0


@needs("faulty")
def test_clamping_the_variance_is_rejected_because_a_nan_became_a_wrong_number(verify, kernfuzz):
    result = verify("faulty.one_pass_variance", "faulty.one_pass_variance_clamped")
    expect_rejected(result)
    finding = result.report["findings"][0]
    assert (finding["status"], finding["check"], finding["output"]) == ("new", "mismatch", "out")
    for target, check in [("", "non_finite"), ("_clamped", "mismatch")]:
        replay = kernfuzz("replay", "faulty.one_pass_variance" + target, finding["case"])
        assert replay.report["findings"][0]["check"] == check


@needs("faulty")
def test_a_mask_value_of_minus_1e9_is_rejected_because_an_empty_row_reads_masked_keys(verify):
    result = verify("faulty.empty_row_nan", "faulty.mask_value_minus_1e9", cases=24)
    expect_rejected(result)
    finding = next(f for f in result.report["findings"] if "empty_row" in f["needs"])
    assert finding["check"] == "mismatch"
    assert "non_finite" in remark(finding, "before")


@needs("faulty")
def test_always_unmasking_the_diagonal_is_rejected_on_a_case_that_passed(verify):
    result = verify("faulty.empty_row_nan", "faulty.diagonal_always_unmasked", cases=48)
    expect_rejected(result)
    assert any(remark(f, "before").startswith("passes") for f in result.report["findings"])


@needs("cpu")
def test_a_kernel_against_itself_is_accepted_as_bit_identical(verify):
    result = verify("cpu.rms_norm", "cpu.rms_norm", cases=40)
    expect_accepted(result)
    assert result.report["bit_identical"] == 1


@needs("torch")
def test_the_faults_of_pytorch_are_shared_with_itself(verify, tmp_path):
    (tmp_path / "corpus").symlink_to(CORPUS)
    result = verify("torch.layer_norm", "torch.layer_norm", cases=16)
    expect_accepted(result)
    assert result.report["shared"]
    assert result.report["fixed"] == []
    assert "still_failing" in [saved["change"] for saved in result.report["saved"]]
    assert all(
        finding["case"].startswith(str(tmp_path / "cache")) for finding in result.report["shared"]
    )


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("racy", "racy"),
        # Other roundings move the failures about.
        ("one_pass", "one_pass_backwards"),
        # A partial fix is no worse than none.
        ("one_pass", "one_pass_when_wide"),
    ],
)
def test_a_fault_that_both_have_is_listed_and_does_not_reject(verify, before, after):
    result = verify(before, after, cases=32 if before == "racy" else 160)
    expect_accepted(result)
    assert result.report["shared"]


def test_a_fault_said_to_be_fixed_that_survives_on_wide_rows_rejects(verify):
    result = verify("one_pass", "one_pass_when_wide", "--fixes", "offset.json", cases=200)
    expect_rejected(result)
    assert result.report["saved"][0]["change"] == "fixed"
    assert {finding["status"] for finding in result.report["findings"]} == {"survives"}
    assert result.report["fixed"] == []


def test_another_fault_near_the_fixed_one_does_not_reject(verify):
    result = verify(
        "one_pass_and_bias_dropped", "bias_dropped", "--fixes", "offset.json", cases=200
    )
    expect_accepted(result)
    assert result.report["fixed"]
    assert all("bias" in finding["needs"] for finding in result.report["shared"])


def test_an_old_fault_that_the_fixed_one_hid_is_shared_and_not_new(verify, tmp_path):
    (tmp_path / "odd.json").write_text(
        json.dumps(OFFSET_ROW | {"tensors": {"x": {"shape": [3, 4]}}})
    )
    result = verify("nan_and_bias_dropped", "bias_dropped", "--fixes", "odd.json", cases=100)
    expect_accepted(result)
    assert [finding["check"] for finding in result.report["fixed"]] == ["non_finite"]
    assert [finding["check"] for finding in result.report["shared"]] == ["mismatch"]


def test_a_case_said_to_be_fixed_must_fail_before_and_pass_after(verify):
    expect_rejected(verify("one_pass", "one_pass", "--fixes", "offset.json", cases=1))
    result = verify("sound", "sound", "--fixes", "offset.json")
    assert result.returncode == 2
    assert "offset.json: --fixes needs a case that fails before" in result.stderr


@pytest.mark.parametrize(("after", "need"), [("one_pass_and_bias_dropped", "bias"), ("racy", None)])
def test_a_new_fault_is_found_beside_an_old_one(verify, after, need):
    result = verify("one_pass", after, cases=48)
    expect_rejected(result)
    assert any(need in f["needs"] if need else f["flaky"] for f in result.report["findings"])


def test_a_new_refusal_rejects_and_is_shrunk(verify):
    result = verify("sound", "refuses_wide", cases=200)
    expect_rejected(result)
    [refusal] = result.report["newly_refused"]
    assert (refusal["detail"], refusal["needs"]) == ("too wide", ["width>=101"])
    expect_accepted(verify("refuses_wide", "sound", cases=200))


def test_truncation_shows_as_bias_toward_zero(verify):
    result = verify("sound", "truncates", cases=60)
    expect_accepted(result)
    [out] = result.report["accuracy"]
    assert out["after"]["outward_bias"] < out["before"]["outward_bias"] - 0.02
    assert out["bit_identical"] < 0.3


def test_the_result_does_not_depend_on_jobs(verify):
    one, three = (verify("one_pass", "bias_dropped", jobs=jobs).report for jobs in (1, 3))
    del one["seconds"], three["seconds"]
    assert one == three


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--max-slowdown", "5"], "such as 5% or 1.05x"),
        (["--max-slowdown", "0.9x"], "such as 5% or 1.05x"),
        (["--fixes", "absent.json"], "absent.json"),
        pytest.param(["--shape", "8x"], "give sizes such as", marks=needs_benchmark),
        pytest.param(["--shape", "8x8:bf16"], "it does not take bf16", marks=needs_benchmark),
        pytest.param(["--shape", "99999x99999"], "too large", marks=needs_benchmark),
    ],
)
def test_bad_usage_is_named(verify, options, message):
    result = verify("sound", "sound", *options, speed=True)
    assert result.returncode == 2
    assert message in result.stderr
