import json

import pytest
from conftest import TOY


def saved(path, rows, needs, note=None, target="k", output="out", **more):
    path.parent.mkdir(parents=True, exist_ok=True)
    case = {"format": 1, "op": "rms_norm", "dtype": "fp32", "tensors": {"x": {"shape": [rows, 2]}}}
    finding = {"target": target, "check": "mismatch", "output": output, "needs": needs} | more
    path.write_text(json.dumps(case | {"finding": finding, "note": note}))


def names_in(folder):
    return {path.stem for path in folder.rglob("*.json")}


def test_shards_run_each_case_of_the_campaign_once(kernfuzz):
    def totals(*options):
        result = kernfuzz("fuzz", f"{TOY}:correct", "--cases", 200, "--seed", 3, *options)
        return result.report["cases"], result.report["targets"][0]["elements"]

    shards = [totals("--shard", f"{i}/3") for i in (1, 2, 3)]
    assert tuple(map(sum, zip(*shards, strict=True))) == totals()
    assert len(set(shards)) == 3
    assert totals("--shard", "0/3") == shards[2]


@pytest.mark.parametrize("shard", ["4/3", "1/0", "-1/2", "2", "1/", "/2", "1/2/3", "a/b", ""])
def test_a_bad_shard_is_refused(kernfuzz, shard):
    result = kernfuzz("fuzz", f"{TOY}:correct", "--cases", 1, "--shard", shard)
    assert result.returncode == 2
    assert "--shard" in result.stderr


def test_merged_shards_hold_each_fault_once(kernfuzz, tmp_path):
    target = f"{TOY}:two_faults"
    for i in (1, 2):
        kernfuzz("fuzz", target, "--cases", 2000, "--seed", 1, "--shard", f"{i}/2", "--corpus", i)
        assert len(names_in(tmp_path / str(i))) == 2
    assert "2 of 4 cases added" in kernfuzz("corpus", "merge", 1, 2, "--corpus", "all").stdout
    assert "0 of 4 cases added" in kernfuzz("corpus", "merge", 2, 1, "--corpus", "all").stdout
    assert len(kernfuzz("replay", target, "all").report["findings"]) == 2
    listed = kernfuzz("corpus", "list", "all").stdout
    assert "strides, rows>=21" in listed
    assert listed.endswith("2 cases\n")


def test_merge_keeps_the_smallest_of_a_finding_and_replaces_nothing(kernfuzz, tmp_path):
    saved(tmp_path / "a/large.json", 9, ["strides", "bf16", "16_bit"])
    saved(tmp_path / "b/small.json", 1, ["strides", "16_bit", "rows>=2"])
    saved(tmp_path / "a/same-name.json", 3, ["rows>=3"])
    saved(tmp_path / "b/same-name.json", 300, ["rows>=300"])
    saved(tmp_path / "b/other-target.json", 3, ["rows>=3"], target="j")
    assert kernfuzz("corpus", "merge", "a", "b").returncode == 0
    assert names_in(tmp_path / "corpus") == {"small", "same-name", "same-name-2", "other-target"}


def test_merge_writes_nothing_if_a_file_is_bad(kernfuzz, tmp_path):
    saved(tmp_path / "a/good.json", 1, [])
    (tmp_path / "a/half.json").write_text('{"format": 1,')
    result = kernfuzz("corpus", "merge", "a")
    assert result.returncode == 2
    assert "half.json" in result.stderr
    assert not (tmp_path / "corpus").exists()


def test_prune_keeps_each_findings_last_case_and_what_people_wrote(kernfuzz, tmp_path):
    corpus = tmp_path / "corpus"
    saved(corpus / "small.json", 1, ["weight"])
    saved(corpus / "large.json", 5, ["weight"])
    saved(corpus / "other-needs.json", 5, ["weight", "bf16"])
    saved(corpus / "other-output.json", 5, ["weight"], output="grad_x")
    saved(corpus / "noted.json", 6, ["strides"], note="from a training run")
    saved(corpus / "cited.json", 7, ["strides"])
    saved(corpus / "uncited.json", 8, ["strides"])
    (corpus / "link.json").symlink_to("other-needs.json")
    entry = {"case": "cited.json", "reason": "accepted"}
    (corpus / "known.json").write_text(json.dumps({"format": 1, "known": [entry]}))
    before = names_in(corpus)
    assert "would remove 2 of" in kernfuzz("corpus", "prune", "--dry-run").stdout
    assert names_in(corpus) == before
    assert kernfuzz("corpus", "prune", "corpus", corpus).returncode == 0
    assert before - names_in(corpus) == {"large", "uncited"}


def test_prune_keeps_the_only_case_of_what_may_be_another_fault(kernfuzz, tmp_path):
    corpus = tmp_path / "corpus"
    for rows in (1, 2):
        saved(corpus / f"plain-{rows}.json", rows, [])
        saved(corpus / f"slight-{rows}.json", rows, ["width>=2", "16_bit"])
    for rows, error in [(3, 0.01), (4, 1000), (5, 0.02)]:
        behaviour = {"error": error, "cases": 0, "symptoms": []}
        saved(corpus / f"error-{rows}.json", rows, ["strides"], behaviour=behaviour)
    for rows, kernel in [(6, "narrow"), (7, "wide")]:
        site = {"kind": "race", "kernel": kernel, "file": "k.cu", "line": 3}
        saved(corpus / f"{kernel}.json", rows, ["weight"], check="race", site=site)
    before = names_in(corpus)
    assert kernfuzz("corpus", "prune").returncode == 0
    assert before - names_in(corpus) == {"error-5"}


def test_prune_removes_a_tensor_file_only_with_its_last_reader(kernfuzz, tmp_path):
    corpus = tmp_path / "corpus"
    header = json.dumps({"x": {"dtype": "F32", "shape": [2, 2], "data_offsets": [0, 16]}}).encode()
    saved(corpus / "small.json", 1, ["strides"])
    for name in ("shared", "own"):
        content = len(header).to_bytes(8, "little") + header + bytes(16)
        (corpus / f"{name}.safetensors").write_bytes(content)
    for name, file, needs in [
        ("shared", "shared", ["strides"]),
        ("own", "own", ["strides"]),
        ("reader", "shared", ["weight"]),
    ]:
        saved(corpus / f"{name}.json", 2, needs)
        case = json.loads((corpus / f"{name}.json").read_text())
        case["tensors"]["x"]["file"] = f"{file}.safetensors"
        (corpus / f"{name}.json").write_text(json.dumps(case))
    named = [corpus / f"{name}.json" for name in ("small", "shared", "own")]
    assert kernfuzz("corpus", "prune", *named).returncode == 0
    left = {path.name for path in corpus.iterdir()}
    assert left == {"small.json", "reader.json", "shared.safetensors"}
