"""A known list hides nothing that its experiments meet, and nothing that they leave out."""

import json

import pytest
from python_support import fuzz, write

KNOWN = ("--known", "known.json")
NORMS = """
import os

def normalise(x, weight, eps):
    x = x.astype(float)
    with np.errstate(invalid="ignore"):
        out = x / np.sqrt((x * x).mean(-1, keepdims=True) + eps)
    if weight is not None:
        out *= weight
        out[0, -1] = out[0, -1] * 2 + 1
    if len(x) >= 3:
        out[1, 0] = np.nan
        if weight is None and x.shape[1] > 1 and os.path.exists("fail-once"):
            os.remove("fail-once")
            out[0, 1] = abs(out[0, 1]) * 1000 + 1
    return out

sizes = {"rows": {"max": 8}, "width": {"max": 8}}
norm = kernfuzz.target("rms_norm", framework="numpy", dtypes=["fp32"], sizes=sizes)

@norm
def first(x, eps, weight=None):
    return normalise(x, weight, eps)

@norm
def second(x, eps, weight=None):
    if os.path.exists("refuse"):
        raise kernfuzz.Refusal("not today")
    return normalise(x, weight, eps)
"""


@pytest.fixture
def accepted(kernfuzz, tmp_path):
    write(tmp_path, NORMS)
    findings = fuzz(kernfuzz, "mine.py:first", cases=60).report["findings"]
    assert {(f["check"], *f["needs"]) for f in findings} == {
        ("non_finite", "rows>=3"),
        ("mismatch", "weight"),
    }
    cases = [finding["case"] for finding in findings]
    assert kernfuzz("corpus", "accept", *cases, *KNOWN, "--reason", "r").returncode == 0


def test_a_one_off_failure_in_an_experiment_is_new_though_an_entry_has_its_symptom(
    kernfuzz, accepted, tmp_path
):
    assert fuzz(kernfuzz, "mine.py:first", *KNOWN).returncode == 0
    # The NaN's sample meets it, in a case without the weight that the other entry needs.
    (tmp_path / "fail-once").touch()
    result = fuzz(kernfuzz, "mine.py:first", *KNOWN)
    assert result.returncode == 1, result.stdout
    new = [(f["check"], f["flaky"]) for f in result.report["findings"] if not f["known"]]
    assert new == [("mismatch", True)]


def test_refreshing_is_incomplete_if_one_target_of_an_entry_refuses_its_case(
    kernfuzz, accepted, tmp_path
):
    known = json.loads((tmp_path / "known.json").read_text())
    for entry in known["known"]:
        entry["target"] = "mine.py:*"
    (tmp_path / "known.json").write_text(json.dumps(known))
    assert kernfuzz("corpus", "refresh", "mine.py", *KNOWN).returncode == 0
    (tmp_path / "refuse").touch()
    result = kernfuzz("corpus", "refresh", "mine.py", *KNOWN)
    assert result.returncode == 3, result.stdout
    assert result.stdout.count("on mine.py:second, it was refused: not today") == 2
    assert result.stdout.count("refreshed") == 2
