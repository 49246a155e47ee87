import pytest
from conftest import BUILD, SMALL_CASES

pytestmark = pytest.mark.skipif(
    not (BUILD / "lib/kernfuzz/cpu.so").exists(), reason="built without Highway"
)


def test_the_correct_kernels_raise_no_alarm(kernfuzz):
    result = kernfuzz("fuzz", "cpu.*", "--cases", 2000, "--seed", 1)
    assert result.returncode == 0, result.stdout
    assert (len(result.report["targets"]), result.report["refused"]) == (18, 0)


def test_they_pass_every_small_case_in_the_corpus(kernfuzz):
    result = kernfuzz("replay", "cpu.*", *SMALL_CASES)
    assert result.returncode == 0, result.stdout
    for target in result.report["targets"]:
        reasons = {"it requires a residual"} if "fused_add" in target["target"] else set()
        if target["target"] == "cpu.group_norm_silu":
            reasons = {"it requires SiLU of the result"}
        if target["target"] == "cpu.sparse_attention":
            reasons = {f"it does not take a {name}" for name in ("bias", "mask", "key mask")}
        if target["target"] == "cpu.dropout_attention":
            reasons = {"it requires dropout"}
        if target["target"].endswith(("quantized_rms_norm", "quantized_layer_norm")):
            reasons = {"it requires a quantised output"}
        if target["target"] == "cpu.sparse_attention":
            reasons = {f"it does not take {what}" for what in ("a mask", "a bias", "a key mask")}
        if target["target"] in ("cpu.paged_prefill", "cpu.quantized_cache", "cpu.mla"):
            continue  # they take only pages
        reasons |= {
            "it does not take packed queries over pages",
            "it does not take a V that is part of K",
        }
        assert set(target["refusals"]) <= reasons
