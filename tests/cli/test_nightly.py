import os
import subprocess

import pytest
from conftest import BUILD, PROGRAM, ROOT, TOY

GUIDED = 50 if (BUILD / "lib/kernfuzz/kernfuzz-guide").exists() else 0


@pytest.fixture
def nightly(tmp_path):
    def run(*arguments, faults=""):
        options = ["--program", PROGRAM, "--guided", GUIDED, "--cases", 600, "--seed", 1]
        return subprocess.run(
            [ROOT / "ci/nightly", *map(str, options), "--out", "the out", *arguments],
            cwd=tmp_path,
            env=os.environ | {"TOY_FAULTS": faults},
            capture_output=True,
            text=True,
            check=False,
        )

    return run


def test_a_night_is_red_until_its_fault_is_accepted_and_again_with_another(
    nightly, kernfuzz, tmp_path
):
    target = f"{TOY}:chosen"
    summary = tmp_path / "the out/summary.md"
    assert nightly(target, faults="weight").returncode == 1
    assert summary.read_text().startswith("# kernfuzz nightly: red")

    options = ["--known", "known.json", "--corpus", "corpus"]
    kernfuzz("corpus", "accept", "the out/findings", *options, "--reason", "on purpose")
    assert nightly(target, *options, faults="weight").returncode == 0
    assert summary.read_text().startswith("# kernfuzz nightly: green")
    assert "on purpose" in summary.read_text()
    for report in ("replay-1.xml", "random.json", "random.html"):
        assert (tmp_path / "the out" / report).exists()

    assert nightly(target, *options, faults="weight short").returncode == 1


def test_a_target_that_cannot_be_tested_is_not_green(nightly):
    assert nightly(f"{TOY}:refuses", "--cases", "40").returncode == 3


@pytest.mark.parametrize(
    "arguments",
    [["--time", "soon"], ["--guided=101"], ["--nope"], ["--seed"], ["--shard", "3/2"], ["no.such"]],
)
def test_bad_usage_exits_2(nightly, arguments):
    result = nightly(f"{TOY}:correct", *arguments)
    assert result.returncode == 2
    assert arguments[0].split("=")[0] in result.stderr
