"""An accepted fault accounts for that fault, as bad as it was, and no other."""

import json
import subprocess

import pytest
from conftest import BUILD, CORPUS, PROGRAM, ROOT

TARGET = f"{BUILD}/tests/gate.so:new"
KNOWN = ("--known", "known.json")


@pytest.fixture
def fuzz(kernfuzz, monkeypatch):
    def run(faults, *options, seed=2, cases=600):
        monkeypatch.setenv("GATE_NEW", faults)
        return kernfuzz("fuzz", TARGET, "--cases", cases, "--seed", seed, "--jobs", 1, *options)

    return run


@pytest.fixture
def accept(kernfuzz, fuzz):
    def run(faults, *options):
        cases = [f["case"] for f in fuzz(faults, *options, seed=1).report["findings"]]
        result = kernfuzz("corpus", "accept", *cases, *KNOWN, "--reason", "accepted")
        assert result.returncode == 0, result.stderr
        return result

    return run


def new_findings(result):
    return [f for f in result.report["findings"] if not f["known"]]


def entries(folder):
    return json.loads((folder / "known.json").read_text())["known"]


def make_unmeasured(folder, **changes):
    """Leaves the list and its cases as they were saved before behaviour was recorded."""
    old = entries(folder)
    for entry in old:
        del entry["behaviour"]
        entry |= changes
        case = json.loads((folder / entry["case"]).read_text())
        del case["finding"]["behaviour"]
        (folder / entry["case"]).write_text(json.dumps(case))
    (folder / "known.json").write_text(json.dumps({"format": 1, "known": old}))


def test_an_unchanged_fault_stays_known_on_any_seed(fuzz, accept):
    accept("last=1.01")
    assert [fuzz("last=1.01", *KNOWN, seed=seed).returncode for seed in range(2, 6)] == [0] * 4
    assert fuzz("last=1.005", *KNOWN).returncode == 0


@pytest.mark.parametrize(
    ("accepted", "now", "words"),
    [
        ("last=1.01", "all=-1000", "the error on its own case"),
        ("last=1.01", "last=1.02", "error is now 0.02"),
        ("last=1.01", "all=1.01", "share of wrong elements"),
        ("odd=1.01", "odd=1.01 last=1.001", "sampled cases now show"),
    ],
)
def test_a_known_fault_that_has_grown_is_red(kernfuzz, fuzz, accept, accepted, now, words):
    accept(accepted)
    result = fuzz(now, *KNOWN, "--corpus", "new", cases=20)
    assert result.returncode == 1
    assert any(words in finding.get("grown", "") for finding in new_findings(result))
    assert kernfuzz("replay", TARGET, "corpus", *KNOWN).returncode == 1


def test_accepting_a_grown_fault_updates_its_entry(kernfuzz, fuzz, accept, tmp_path):
    accept("last=1.01")
    assert "as it now is" in accept("last=1.5", *KNOWN).stdout
    assert len(entries(tmp_path)) == 1
    assert fuzz("last=1.5", *KNOWN).returncode == 0


def test_a_rare_gross_fault_does_not_hide_within_a_frequent_small_one(fuzz, accept):
    together = fuzz("last=1.01 gross_at=64", cases=3000)
    assert sorted(f["needs"] for f in together.report["findings"]) == [["width>=2"], ["width>=64"]]
    accept("last=1.01")
    result = fuzz("last=1.01 gross_at=64", *KNOWN, cases=3000)
    assert [f["needs"] for f in new_findings(result)] == [["width>=64"]]


def test_a_nan_does_not_account_for_wrong_numbers_in_the_same_cases(kernfuzz, fuzz):
    both = "weight_nan weight_wrong"
    findings = {f["check"]: f for f in fuzz(both).report["findings"]}
    assert findings.keys() == {"non_finite", "mismatch"}
    assert findings["non_finite"]["also"] == []
    kernfuzz("corpus", "accept", findings["non_finite"]["case"], *KNOWN, "--reason", "NaN")
    assert [f["check"] for f in new_findings(fuzz(both, *KNOWN))] == ["mismatch"]
    assert fuzz("weight_nan", *KNOWN).returncode == 0


def test_a_known_fault_does_not_stop_properties_from_being_checked(fuzz, accept):
    accept("last=1.01")
    result = fuzz("last=1.01 swallows_nan", *KNOWN, "--size", "width=8-16")
    assert [f["check"] for f in new_findings(result)] == ["nan_propagates"]


def test_a_refused_known_case_is_not_fixed(fuzz, accept):
    accept("last=1.01")
    result = fuzz("refuses_wide", *KNOWN, "--size", "width=1")
    assert (result.returncode, result.report["fixed"]) == (3, [])
    assert "too wide" in " ".join(result.report["untested"])


def test_a_rare_known_fault_does_not_cover_a_steady_one(fuzz, accept, tmp_path):
    accept("nan_once=1")
    assert entries(tmp_path)[0]["flaky"]
    (tmp_path / "calls-GATE_NEW").unlink()
    assert fuzz("nan_once=400", *KNOWN).returncode == 0
    assert fuzz("weight_nan", *KNOWN).returncode == 1


def test_a_list_with_no_behaviour_opens_and_one_command_refreshes_it(
    kernfuzz, fuzz, accept, tmp_path
):
    accept("last=1.01")
    make_unmeasured(tmp_path)
    result = fuzz("last=1.01", *KNOWN)
    assert result.returncode == 0
    assert "corpus refresh" in result.stdout
    assert fuzz("all=-1000", *KNOWN).returncode == 1
    fuzz("last=1.01", cases=1)
    assert kernfuzz("corpus", "refresh", *KNOWN).returncode == 0
    assert entries(tmp_path)[0]["behaviour"]["symptoms"][0]["high_error"] == 0.01
    assert "corpus refresh" not in fuzz("last=1.01", *KNOWN).stdout
    assert fuzz("last=1.02", *KNOWN).returncode == 1


def test_refreshing_drops_a_symptom_that_no_experiment_ties(kernfuzz, fuzz, accept, tmp_path):
    accept("weight_nan")
    make_unmeasured(tmp_path, also=[{"check": "mismatch", "output": "out"}])
    assert "no longer accounts for mismatch" in kernfuzz("corpus", "refresh", *KNOWN).stdout
    assert fuzz("weight_nan weight_wrong", *KNOWN).returncode == 1


def test_accepting_measures_a_finding_that_was_saved_with_no_behaviour(kernfuzz, fuzz, tmp_path):
    path = tmp_path / fuzz("last=1.01").report["findings"][0]["case"]
    case = json.loads(path.read_text())
    del case["finding"]["behaviour"]
    path.write_text(json.dumps(case))
    assert kernfuzz("corpus", "accept", path, *KNOWN, "--reason", "old").returncode == 0
    assert entries(tmp_path)[0]["behaviour"]["cases"] == 256


def test_refreshing_says_which_entries_it_could_not_run(kernfuzz, accept, tmp_path):
    accept("last=1.01")
    make_unmeasured(tmp_path, target="gone.cpp:new")
    before = entries(tmp_path)
    result = kernfuzz("corpus", "refresh", *KNOWN)
    assert (result.returncode, entries(tmp_path)) == (3, before)
    assert "gone.cpp" in result.stdout


def test_accepts_at_once_lose_no_entry(tmp_path):
    case = {"format": 1, "op": "rms_norm", "dtype": "fp32", "tensors": {"x": {"shape": [1, 1]}}}
    for i in range(16):
        finding = {"target": f"k{i}", "check": "mismatch", "output": "out"}
        finding["behaviour"] = {"cases": 1, "symptoms": []}
        (tmp_path / f"{i}.json").write_text(json.dumps(case | {"finding": finding}))
    command = [PROGRAM, "corpus", "accept", *KNOWN, "--reason", "r"]
    runs = [subprocess.Popen([*command, f"{i}.json"], cwd=tmp_path) for i in range(16)]
    assert [run.wait() for run in runs] == [0] * 16
    assert len(entries(tmp_path)) == 16


ZEROED = """
import kernfuzz, torch

@kernfuzz.target("layer_norm", dtypes=["bf16", "fp16"], takes=["weight", "bias"])
def norm(x, weight, bias, eps):
    if x.requires_grad and {when}:
        x = x.detach() + (x - x.detach()) * 0
    return torch.nn.functional.layer_norm(x, x.shape[-1:], weight, bias, eps)
"""


@pytest.mark.parametrize("when", ["True", "x.shape[-1] % 32 == 1 and x.shape[-1] > 32"])
@pytest.mark.nightly
def test_the_committed_list_does_not_cover_a_gradient_of_zeros(kernfuzz, tmp_path, when):
    pytest.importorskip("torch")
    (tmp_path / "norm.py").write_text(ZEROED.format(when=when))
    committed = json.loads((ROOT / "ci/known.json").read_text())["known"]
    own = [
        entry | {"target": "norm.py", "case": str(CORPUS.parent / "ci" / entry["case"])}
        for entry in committed
        if entry["target"] == "torch.layer_norm"
    ]
    (tmp_path / "known.json").write_text(json.dumps({"format": 1, "known": own}))
    result = kernfuzz("fuzz", "norm.py", *KNOWN, "--cases", 1500, "--seed", 1, "--jobs", 1)
    assert [(f["check"], f["output"]) for f in new_findings(result)] == [("mismatch", "grad_x")]


def test_one_gross_error_in_the_sample_of_a_slight_fault_is_new(fuzz, accept):
    accept("last=1.01")
    result = fuzz("last=1.01 wrong_once=50", *KNOWN, cases=20)
    assert [finding["flaky"] for finding in new_findings(result)] == [True], result.stdout
