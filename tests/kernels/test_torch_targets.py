import json

import pytest
from conftest import BUILD, CORPUS, ROOT, SMALL_CASES

pytestmark = pytest.mark.skipif(
    not (BUILD / "lib/kernfuzz/torch.so").exists(), reason="built without LibTorch"
)


def has(findings, output, *needs):
    return any(
        output in [finding["output"], *(other["output"] for other in finding["also"])]
        and set(needs) <= {need.split(">=")[0] for need in finding["needs"]}
        for finding in findings
    )


def test_targets_lists_what_each_declares(kernfuzz):
    assert "torch.sdpa.math" in kernfuzz("targets").stdout
    assert "empty_row undefined" in kernfuzz("targets", "torch.mha").stdout


@pytest.mark.parametrize("seed", range(3))
def test_the_empty_row_nan_in_mha_is_found_and_shrunk(kernfuzz, tmp_path, seed):
    findings = kernfuzz("fuzz", "torch.mha", "--cases", 100, "--seed", seed).report["findings"]
    (finding,) = [finding for finding in findings if finding["check"] == "non_finite"]
    assert finding["needs"] == ["empty_row", "backward"]
    assert has([finding], "grad_in_proj_weight")
    tensors = json.loads((tmp_path / finding["case"]).read_text())["tensors"]
    assert max(tensors["q"]["shape"] + tensors["k"]["shape"]) <= 2


def test_two_faults_in_layer_norm_backward_come_out_apart(kernfuzz):
    findings = kernfuzz("fuzz", "torch.layer_norm", "--cases", 1000, "--seed", 1).report["findings"]
    outputs = {finding["output"] for finding in findings}
    assert {"grad_bias", "grad_x"} <= outputs
    assert has(findings, "grad_bias", "rows")
    assert has(findings, "grad_x", "width")
    assert len(findings) <= 5


def test_the_sdpa_faults_are_found(kernfuzz):
    findings = kernfuzz("fuzz", "torch.sdpa", "--cases", 2000, "--seed", 1).report["findings"]
    assert has(findings, "out", "nonpositive_scale")
    assert has(findings, "grad_v", "biased_row")
    assert ("validates", "v") in {(finding["check"], finding["output"]) for finding in findings}


@pytest.mark.parametrize("target", ["torch.sdpa.math", "torch.rms_norm"])
def test_a_sound_kernel_raises_no_alarm(kernfuzz, target):
    known = ROOT / "ci/known.json"  # it has the math operator's crash on a call with no KV head
    result = kernfuzz("fuzz", target, "--cases", 1000, "--seed", 1, "--known", known)
    assert [finding for finding in result.report["findings"] if not finding["known"]] == []
    assert result.report["judged"] > 975


def test_every_saved_finding_fails_as_recorded(kernfuzz):
    saved = {
        (record["target"], record["check"], record["output"], str(file))
        for file in SMALL_CASES
        if (record := json.loads(file.read_text()).get("finding"))
    }
    findings = kernfuzz("replay", "torch.*", *SMALL_CASES).report["findings"]
    assert saved
    assert saved <= {(f["target"], f["check"], f["output"], f["case"]) for f in findings}
    assert [f["check"] for f in findings if f["target"] == "torch.sdpa.math"] == ["validates"]


def test_a_score_that_the_two_passes_add_up_in_different_orders_is_no_fault(kernfuzz):
    result = kernfuzz("replay", "torch.sdpa", CORPUS / "attention/score-added-in-two-orders.json")
    assert result.report["judged"] == 1
    assert "grad_v" not in [finding["output"] for finding in result.report["findings"]]


def test_a_fault_of_another_layout_is_not_blamed_on_hidden_values(kernfuzz, tmp_path):
    """Only a contiguous Q takes the path that fails with a negative scale."""
    tensors = {"q": {"shape": [1, 1, 1, 1], "strides": [1, 1, 1, 0]}}
    tensors |= {name: {"shape": [1, 1, 2, 1]} for name in "kv"}
    case = {"format": 1, "op": "attention", "dtype": "fp32", "tensors": tensors}
    case["params"] = {"scale": -1, "causal": "top_left"}
    (tmp_path / "case.json").write_text(json.dumps(case))
    (finding,) = kernfuzz("replay", "torch.sdpa", "case.json").report["findings"]
    assert [symptom["check"] for symptom in [finding, *finding["also"]]] == ["layout_independence"]


def test_spoiling_hidden_values_does_not_make_k_equal_to_v(kernfuzz, tmp_path):
    """The module has a fault with equal inputs, which this case does not have."""
    tensors = {
        "q": {"shape": [1, 1, 1, 1], "values": [1]},
        "k": {"shape": [1, 1, 2, 1], "values": [0, 0]},
        "v": {"shape": [1, 1, 2, 1], "values": [0, 1]},
        "key_mask": {"shape": [1, 2], "values": [1, 0]},
    }
    case = {"format": 1, "op": "attention", "dtype": "fp32", "tensors": tensors}
    (tmp_path / "case.json").write_text(json.dumps(case))
    findings = kernfuzz("replay", "torch.mha", "case.json").report["findings"]
    assert "no_influence" not in [finding["check"] for finding in findings]


def test_a_known_wrong_number_that_overflows_fp16_is_still_known(kernfuzz, tmp_path):
    x = {
        "shape": [1, 2, 4, 1],
        "strides": [8, 1, 2, 2],
        "runs": [[5, -1522], [1, -1521], [2, -1522]],
    }
    case = {"format": 1, "op": "group_norm", "dtype": "fp16", "tensors": {"x": x}}
    case |= {"params": {"groups": 1, "eps": 1e-10}, "call": {"gradients": []}}
    (tmp_path / "case.json").write_text(json.dumps(case))
    result = kernfuzz("replay", "torch.group_norm", "case.json", "--known", ROOT / "ci/known.json")
    assert [(f["check"], f["known"]) for f in result.report["findings"]] == [("non_finite", True)]
