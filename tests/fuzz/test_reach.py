"""What a run learns: where a path changes, what a target refuses, and which findings are one."""

import pytest
from python_support import fuzz, write

RMS_NORM = """
def rms_norm(x, eps, chains=1):
    parts = [np.sum(np.square(x[:, i::chains]), -1, keepdims=True) for i in range(chains)]
    return x / np.sqrt(sum(parts) / np.float32(x.shape[-1]) + np.float32(eps))
"""


def run(kernfuzz, tmp_path, body, declared="", cases=400):
    source = f"""{RMS_NORM}
@kernfuzz.target(op="rms_norm", framework="numpy", dtypes=["fp32"], {declared})
def mine(x, eps, weight=None):
    out = rms_norm(x, eps) * (1 if weight is None else weight)
{body}
    return out
"""
    return fuzz(kernfuzz, write(tmp_path, source), cases=cases)


def test_a_threshold_is_found_from_the_bits_and_both_sides_are_fuzzed(kernfuzz, tmp_path):
    body = """
    if len(x) >= 109:
        out = rms_norm(x, eps, 3) * (1 if weight is None else weight)
    if len(x) == 109 and x.shape[1] > 1:
        out[-1] = 7
"""
    result = run(kernfuzz, tmp_path, body, cases=320)
    assert result.report["targets"][0]["thresholds"] == [{"axis": "rows", "from": 109}]
    (finding,) = result.report["findings"]
    assert "rows>=109" in finding["needs"]


def test_the_calls_of_a_search_are_judged(kernfuzz, tmp_path):
    # The second path is wrong at a size that the bisection tries, and no case beside it has.
    body = """
    if len(x) >= 109:
        out = rms_norm(x, eps, 3) * (1 if weight is None else weight)
    if len(x) == 127 and x.shape[1] == 384:
        out[-1] = np.nan
"""
    (finding,) = run(kernfuzz, tmp_path, body, cases=317).report["findings"]
    assert finding["check"] == "non_finite"
    assert "rows>=127" in finding["needs"]


@pytest.mark.parametrize("failures", [1, 2])
def test_a_call_of_a_search_counts_though_it_stops_failing(kernfuzz, tmp_path, failures):
    body = f"""
    if len(x) >= 109:
        out = rms_norm(x, eps, 3) * (1 if weight is None else weight)
    if len(x) == 127 and x.shape[1] == 384:
        with open({str(tmp_path / "calls")!r}, "a") as calls:
            if calls.tell() < {failures}:
                out[-1] = np.nan
            calls.write(".")
"""
    (finding,) = run(kernfuzz, tmp_path, body, cases=317).report["findings"]
    assert (finding["check"], finding["flaky"]) == ("non_finite", True)


def test_a_kernel_with_one_path_has_no_threshold(kernfuzz, tmp_path):
    assert "thresholds" not in run(kernfuzz, tmp_path, "", cases=320).report["targets"][0]


@pytest.mark.parametrize(
    ("refused", "phrase"),
    [
        ("weight is not None", "a weight"),
        ("x.shape[1] % 4", "width not a multiple of 4"),
        ("x.shape[1] > 4", "width above 4"),
    ],
)
def test_what_is_always_refused_is_mostly_avoided(kernfuzz, tmp_path, refused, phrase):
    body = f"    if {refused}:\n        raise kernfuzz.Refusal('no')"
    result = run(kernfuzz, tmp_path, body, cases=800)
    target = result.report["targets"][0]
    assert target["avoided"] == [phrase]
    assert 20 < target["refused"] < 200
    assert phrase in result.stdout


def test_refusals_with_no_pattern_avoid_nothing(kernfuzz, tmp_path):
    body = "    if sum(x.tobytes()) % 3 == 1:\n        raise kernfuzz.Refusal('no')"
    target = run(kernfuzz, tmp_path, body, cases=800).report["targets"][0]
    assert target["refused"] > 200
    assert "avoided" not in target


def test_one_fault_that_shows_in_two_ways_is_one_finding_with_both_cases(kernfuzz, tmp_path):
    body = "    out = out + np.where(x == 0, np.nan, 1).astype(np.float32)"
    result = run(kernfuzz, tmp_path, body, cases=200)
    (finding,) = result.report["findings"]
    assert {finding["check"], *(other["check"] for other in finding["related"])} == {
        "mismatch",
        "non_finite",
    }
    for other in finding["related"]:
        assert (tmp_path / other["case"]).is_file()
        assert other["case"] in result.stdout


def test_two_faults_with_needs_of_their_own_stay_two(kernfuzz, tmp_path):
    body = """
    if weight is not None:
        out[0, 0] += 1 + abs(out[0, 0])
    if not x.flags.c_contiguous:
        out[-1, -1] = np.nan
"""
    findings = run(kernfuzz, tmp_path, body, 'takes=["strides"]', cases=200).report["findings"]
    assert sorted(finding["check"] for finding in findings) == ["mismatch", "non_finite"]


def test_one_slip_in_the_gradients_of_two_parameters_is_one_finding(kernfuzz, tmp_path):
    source = """
import torch

@kernfuzz.target(op="layer_norm", dtypes=["fp32"], backward=True)
def mine(x, eps, weight=None, bias=None):
    weight, bias = (p if p is None else 2 * p - p.detach() for p in (weight, bias))
    out = torch.nn.functional.layer_norm(x.double(), x.shape[-1:], eps=eps)
    return (out * (1 if weight is None else weight) + (0 if bias is None else bias)).float()
"""
    (finding,) = fuzz(kernfuzz, write(tmp_path, source), cases=100).report["findings"]
    outputs = {other["output"] for other in [finding, *finding["related"]]}
    assert outputs == {"grad_weight", "grad_bias"}


def test_one_fault_under_several_values_of_an_option_is_one_finding(kernfuzz, tmp_path):
    source = f"""{RMS_NORM}
@kernfuzz.target("rms_norm", framework="numpy", dtypes=["fp32"], options={{"splits": [1, 2, 4]}})
def mine(x, eps, splits):
    return rms_norm(x, eps) + (splits > 1)
"""
    (finding,) = fuzz(kernfuzz, write(tmp_path, source), cases=100).report["findings"]
    needs = sorted(other["needs"] for other in [finding, *finding["related"]])
    assert needs == [["splits=2"], ["splits=4"]]


def test_two_backends_that_are_wrong_in_two_ways_are_two_findings(kernfuzz, tmp_path):
    source = f"""{RMS_NORM}
@kernfuzz.target("rms_norm", framework="numpy", dtypes=["fp32"], options={{"way": ["a", "b", "c"]}})
def mine(x, eps, way):
    return rms_norm(x, eps) * np.float32({{"a": 1, "b": 1.001, "c": 3}}[way])
"""
    findings = fuzz(kernfuzz, write(tmp_path, source), cases=100).report["findings"]
    assert sorted(finding["needs"] for finding in findings) == [["way=b"], ["way=c"]]


def test_a_fault_with_a_cause_does_not_take_in_one_with_other_needs(kernfuzz, tmp_path):
    source = """
@kernfuzz.target("layer_norm", framework="numpy", dtypes=["fp32"])
def mine(x, eps, bias=None):
    mean = x.mean(-1, keepdims=True)
    variance = np.maximum((x * x).mean(-1, keepdims=True) - mean * mean, 0)
    return (x - mean) / np.sqrt(variance + np.float32(eps)) + (0 if bias is None else 3 * bias + 1)
"""
    findings = fuzz(kernfuzz, write(tmp_path, source), cases=300).report["findings"]
    by_cause = {finding["cause"]: finding["needs"] for finding in findings}
    assert by_cause.keys() == {"", "one_pass_variance"}
    assert by_cause[""] == ["bias"]


def test_a_nan_and_a_wrong_number_with_one_cause_are_one_finding(kernfuzz):
    options = ["--cases", 300, "--seed", 1, "--jobs", 1]
    (finding,) = kernfuzz("fuzz", "faulty.gate_taken_as_dense", *options).report["findings"]
    assert {other["check"] for other in [finding, *finding["related"]]} == {
        "mismatch",
        "non_finite",
    }


def test_a_read_of_unwritten_memory_takes_in_a_wrong_number_in_its_output(kernfuzz, tmp_path):
    body = """
    if weight is not None:
        return rms_norm(x, eps)
    if (x.ctypes.data + x.nbytes) % 4096:  # never the guard page
        out[-1, -1] += 0 * np.lib.stride_tricks.as_strided(x, (x.size + 1,), (4,))[-1]
"""
    (finding,) = run(kernfuzz, tmp_path, body, cases=100).report["findings"]
    assert finding["cause"] == "uninitialised"
    assert "ignores_weight" in {other["cause"] for other in finding["related"]}


def test_a_flaky_finding_is_listed_under_a_crash(kernfuzz, tmp_path):
    body = f"""
    with open({str(tmp_path / "calls")!r}, "a") as calls:
        if calls.tell() == 0:
            out[0, 0] = np.nan
            calls.write(".")
        elif len(x) >= 6:
            raise RuntimeError("too many rows")
"""
    (finding,) = run(kernfuzz, tmp_path, body, cases=100).report["findings"]
    assert (finding["check"], finding["needs"]) == ("crash", ["rows>=6"])
    assert [(f["check"], f["flaky"]) for f in finding["related"]] == [("non_finite", True)]
