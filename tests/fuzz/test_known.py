"""The toy target `chosen` has the faults that TOY_FAULTS names, all of them a wrong `out`."""

import json

import pytest
from conftest import BUILD, CORPUS, ROOT, TOY

TARGET = f"{TOY}:chosen"


@pytest.fixture
def fuzz(kernfuzz, monkeypatch):
    def run(faults, *options, seed=2, cases=600):
        monkeypatch.setenv("TOY_FAULTS", faults)
        return kernfuzz("fuzz", TARGET, "--cases", cases, "--seed", seed, "--jobs", 1, *options)

    return run


@pytest.fixture
def accept(kernfuzz, fuzz):
    """Lists a fault in known.json, and returns its finding."""

    def run(fault):
        (finding,) = fuzz(fault, seed=1).report["findings"]
        options = ["--known", "known.json", "--reason", 'see "#7"']
        assert kernfuzz("corpus", "accept", finding["case"], *options).returncode == 0
        return finding

    return run


def summary(result):
    return {(f["known"], *f["needs"]) for f in result.report["findings"]}


def test_a_known_fault_is_shown_and_keeps_the_run_green(fuzz, accept, tmp_path):
    accept("weight")
    result = fuzz("weight", "--known", "known.json", "--corpus", "new")
    assert result.returncode == 0
    assert summary(result) == {(True, "weight")}
    assert result.report["findings"][0]["failures"] > 50
    assert 'see "#7"' in result.stdout
    assert not (tmp_path / "new").exists()


def test_a_different_fault_in_the_same_output_is_red(fuzz, accept):
    accept("weight")
    result = fuzz("weight strides", "--known", "known.json", cases=1000)
    assert result.returncode == 1
    assert summary(result) == {(True, "weight"), (False, "strides", "rows>=21")}


def test_a_wider_fault_is_not_taken_for_a_variant_of_the_known_one(fuzz, accept):
    assert accept("tall")["needs"] == ["rows>=41"]
    result = fuzz("tall short", "--known", "known.json")
    assert result.returncode == 1
    assert (False, "rows>=16") in summary(result)


def test_an_entry_that_no_longer_fails_is_fixed_and_excuses_nothing(fuzz, accept):
    finding = accept("weight")
    result = fuzz("", "--known", "known.json", cases=20)
    assert result.returncode == 0
    assert result.report["findings"] == []
    assert [entry["case"] for entry in result.report["fixed"]] == [finding["case"]]


def test_a_fixed_entry_does_not_hide_a_fault_within_its_needs(fuzz, accept):
    accept("short")
    result = fuzz("tall", "--known", "known.json")
    assert result.returncode == 1
    assert summary(result) == {(False, "rows>=41")}


def test_replay_tells_known_files_from_new_ones(kernfuzz, fuzz, accept):
    known = accept("weight")["case"]
    new = fuzz("weight tall", "--known", "known.json").report["findings"]
    result = kernfuzz("replay", TARGET, "corpus", "--known", "known.json")
    assert result.returncode == 1
    found = {f["case"]: f["known"] for f in result.report["findings"]}
    assert found == {known: True} | {f["case"]: False for f in new if not f["known"]}
    assert len(found) == 2
    assert kernfuzz("replay", TARGET, known, "--known", "known.json").returncode == 0


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_finding_can_be_copied_from_a_report_into_a_list_elsewhere(fuzz, tmp_path, encoding):
    (finding,) = fuzz("weight", cases=50).report["findings"]
    entry = finding | {"reason": "später", "target": "tests/toy.so"}
    (tmp_path / "ci").mkdir()
    text = json.dumps({"format": 1, "known": [entry]}, indent=1, ensure_ascii=False)
    (tmp_path / "ci/list.json").write_text(text, encoding=encoding, newline="\r\n")
    result = fuzz("weight", "--known", "ci/list.json", cases=50)
    assert result.returncode == 0
    assert "später" in result.stdout


def test_an_entry_for_another_target_does_not_apply(fuzz, accept, tmp_path):
    accept("weight")
    path = tmp_path / "known.json"
    path.write_text(path.read_text().replace("toy.so", "other.so"))
    assert fuzz("weight", "--known", path, cases=50).returncode == 1


def test_accepting_twice_adds_one_entry(kernfuzz, accept, tmp_path):
    case = accept("weight")["case"]
    result = kernfuzz("corpus", "accept", case, "--known", "known.json", "--reason", "again")
    assert "already listed" in result.stdout
    assert len(json.loads((tmp_path / "known.json").read_text())["known"]) == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"reason": " "}, "known[0].reason: say why"),
        ({"needs": ["wieght"]}, 'has no condition "wieght"'),
        ({"needs": ["colums>=2"]}, 'has no size "colums"'),
        ({"needs": ["rows>=many"]}, 'known[0].needs: in "rows>=many"'),
        ({"case": "gone.json"}, "known[0].case: gone.json: cannot open"),
        ({"check": "Mismatch"}, 'known[0].check: "Mismatch" is not'),
        ({"target": "toy.so "}, "has a space"),
        ({"neds": []}, "neds"),
    ],
)
def test_a_bad_entry_is_named(fuzz, tmp_path, change, message):
    case = {"format": 1, "op": "rms_norm", "dtype": "fp32", "tensors": {"x": {"shape": [1, 1]}}}
    (tmp_path / "case.json").write_text(json.dumps(case))
    entry = {"target": "*", "check": "mismatch", "output": "out", "needs": [], "reason": "why"}
    entry |= {"case": "case.json"} | change
    (tmp_path / "list.json").write_text(json.dumps({"format": 1, "known": [entry]}))
    result = fuzz("", "--known", "list.json")
    assert result.returncode == 2
    assert "list.json: " in result.stderr
    assert message in result.stderr


@pytest.mark.skipif(not (BUILD / "lib/kernfuzz/torch.so").exists(), reason="no LibTorch")
def test_the_committed_list_accounts_for_its_own_cases(kernfuzz):
    path = ROOT / "ci/known.json"
    entries = json.loads(path.read_text())["known"]
    cases = {(path.parent / entry["case"]).resolve() for entry in entries}
    assert all(CORPUS in case.parents for case in cases)
    result = kernfuzz("replay", "torch.*", *cases, "--known", path, "--timeout", "5m")
    assert result.returncode == 0, result.stdout
    assert result.report["fixed"] == []
    assert len(result.report["findings"]) >= len(entries)


def test_a_second_case_of_a_listed_fault_is_not_listed_again(kernfuzz, fuzz, accept, tmp_path):
    finding = accept("weight")
    saved = json.loads((tmp_path / finding["case"]).read_text())
    (tmp_path / "other.json").write_text(json.dumps(saved))
    result = kernfuzz(
        "corpus", "accept", "other.json", "--known", "known.json", "--reason", "again"
    )
    assert result.stdout.startswith("already listed")
    assert len(json.loads((tmp_path / "known.json").read_text())["known"]) == 1


def test_a_repro_that_needs_a_broader_condition_is_still_known(kernfuzz, tmp_path):
    target = "faulty.one_pass_variance"
    if kernfuzz("targets", target).returncode != 0:
        pytest.skip("this build has no planted faults")
    entry = {"target": target, "check": "non_finite", "output": "out", "reason": "one pass"}
    entry |= {"also": [{"check": "*", "output": "*"}], "needs": ["near_constant_row"]}
    entry["case"] = str(CORPUS / "layer_norm/near-constant-row.json")
    (tmp_path / "known.json").write_text(json.dumps({"format": 1, "known": [entry]}))
    row = {"shape": [1, 2], "values": [183.3, 189.7]}
    case = {"format": 1, "op": "layer_norm", "dtype": "fp32", "tensors": {"x": row}}
    (tmp_path / "offset.json").write_text(json.dumps(case))
    assert kernfuzz("replay", target, "offset.json").returncode == 1
    assert kernfuzz("replay", target, "offset.json", "--known", "known.json").returncode == 0


@pytest.mark.skipif(not (BUILD / "lib/kernfuzz/faulty.so").exists(), reason="no Highway")
def test_a_list_that_the_first_release_saved_accounts_for_its_faults(kernfuzz):
    known = ROOT / "tests/inputs/format-1/corpus/known.json"
    entries = json.loads(known.read_text())["known"]
    assert len(entries) == 13
    for entry in entries:
        replay = ["replay", entry["target"], known.parent / entry["case"]]
        assert kernfuzz(*replay).returncode == 1
        result = kernfuzz(*replay, "--known", known)
        assert (result.returncode, "a planted fault" in result.stdout) == (0, True), result.stdout
