import pytest
from conftest import BUILD, SMALL_CASES

pytestmark = pytest.mark.skipif(
    not (BUILD / "lib/kernfuzz/cpu.so").exists(), reason="built without Highway"
)


def test_the_correct_kernels_raise_no_alarm(kernfuzz):
    result = kernfuzz("fuzz", "cpu.*", "--cases", 600, "--seed", 1)
    assert result.returncode == 0, result.stdout
    assert (len(result.report["targets"]), result.report["refused"]) == (23, 0)


def test_they_pass_every_small_case_in_the_corpus(kernfuzz):
    result = kernfuzz("replay", "cpu.*", *SMALL_CASES)
    assert result.returncode == 0, result.stdout
    # The others require a feature, or lack a common one.
    general = ["attention", "softmax", "merge_states", "layer_norm", "rms_norm", "group_norm"]
    refusals = {target["target"]: target["refusals"] for target in result.report["targets"]}
    assert {reason for op in general for reason in refusals.get(f"cpu.{op}", [])} == {
        "it does not take packed queries over pages",
        "it does not take a V that is part of K",
    }
