import re

import pytest
from conftest import BUILD, ROOT, TOY

needs_libfuzzer = pytest.mark.skipif(
    not (BUILD / "lib/kernfuzz/kernfuzz-guide").exists(), reason="no libFuzzer"
)
GUIDED = ["--engine", "guided", "--seed", 1, "--jobs", 1]
CALL = '  const auto x = call.input("x");\n'


def adapter_with(tmp_path, line):
    source = (ROOT / "examples/rms_norm.cpp").read_text()
    assert CALL in source
    (tmp_path / "kernel.cpp").write_text(source.replace(CALL, f"{CALL}  {line}\n"))
    return "kernel.cpp"


@needs_libfuzzer
def test_coverage_leads_to_a_branch_that_random_cases_miss(kernfuzz, tmp_path):
    target = adapter_with(tmp_path, "if (x.size(1) == 1237 && x.size(0) == 3) return;")
    result = kernfuzz("fuzz", target, *GUIDED, "--cases", 1500)
    assert [(f["check"], f["output"]) for f in result.report["findings"]] == [("unwritten", "out")]
    assert re.search(r"guided by \d+ code edges", result.stdout)
    assert kernfuzz("replay", target, "corpus").returncode == 1
    assert kernfuzz("fuzz", target, "--seed", 1, "--cases", 1500).returncode == 0


@needs_libfuzzer
def test_findings_and_crashes_do_not_end_the_campaign(kernfuzz):
    targets = [f"{TOY}:crashes", f"{TOY}:two_faults"]
    result = kernfuzz("fuzz", *targets, "--engine", "guided", "--seed", 1, "--cases", 300)
    assert result.returncode == 1
    assert [target["cases"] for target in result.report["targets"]] == [300, 300]
    assert {finding["check"] for finding in result.report["findings"]} == {"crash", "mismatch"}
    assert "no code coverage" in result.stdout


@needs_libfuzzer
def test_inputs_carry_over_apart_from_the_corpus_and_can_be_pruned(kernfuzz, tmp_path):
    def features(*options):
        result = kernfuzz("fuzz", f"{TOY}:correct", *GUIDED, *options)
        assert result.returncode == 0
        return int(re.search(r"(\d+) case features", result.stdout)[1])

    first = features("--pool", "pool", "--cases", 600)
    assert not (tmp_path / "corpus").exists()
    folder = tmp_path / "pool/rms_norm/toy-so-correct"
    cut_short = folder / ("0" * 40)
    cut_short.write_bytes(next(folder.iterdir()).read_bytes()[:-3])
    (folder / "README").write_text("not an input")
    before = len(list(folder.iterdir()))
    pruned = kernfuzz("corpus", "prune", "--target", f"{TOY}:correct", "--pool", "pool")
    assert pruned.returncode == 0
    kept = len(list(folder.iterdir()))
    assert kept < before
    assert not cut_short.exists()
    assert (folder / "README").exists()
    # The last case's features never reach libFuzzer, and a few may be new.
    assert features("--pool", "pool", "--cases", kept) >= first - 5
    assert features("--pool", "empty", "--cases", kept) < first - 5


@pytest.mark.nightly
def test_sanitizers_see_what_guard_pages_cannot(kernfuzz, tmp_path):
    line = "volatile float tile[8] = {}; (void)+(&tile[0])[x.size(0) > 0 ? 8 : 0];"
    target = adapter_with(tmp_path, line)
    result = kernfuzz("fuzz", target, "--sanitize", "--seed", 1, "--cases", 10, "--jobs", 1)
    (finding,) = result.report["findings"]
    assert finding["check"] == "crash"
    assert re.search("AddressSanitizer|runtime error", finding["detail"])
    assert "-fsanitize=address,undefined" in result.stdout


@pytest.mark.parametrize("option", [["--pool", "pool"], ["--sanitize"], ["--engine", "afl"]])
def test_an_option_that_would_do_nothing_is_refused(kernfuzz, option):
    result = kernfuzz("fuzz", f"{TOY}:correct", "--cases", 1, *option)
    assert result.returncode == 2
    assert option[0] in result.stderr
