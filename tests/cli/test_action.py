"""The script that the GitHub action runs."""

import json
import os
import subprocess
import sys

import pytest
from conftest import PROGRAM, ROOT, TOY
from git_support import Repository
from python_support import NUMPY_PRELUDE


def run_action(folder, out, **inputs):
    settings = {"GITHUB_RUN_ID": "1", "OUT": out, "POOL": out / "pool", "TIME": "200ms"}
    settings |= {"KERNFUZZ_PROGRAM": PROGRAM, "KERNFUZZ_CACHE": out.parent / "cache", **inputs}
    environment = os.environ | {name: str(value) for name, value in settings.items()}
    return subprocess.run(
        [ROOT / "ci/action.sh"], cwd=folder, env=environment, check=False
    ).returncode


def test_a_night_writes_its_summary_and_a_bad_mode_is_refused(tmp_path):
    out = tmp_path / "out"
    assert run_action(tmp_path, out, MODE="nightly", TARGETS=f"\n{TOY}:two_faults\n") == 1
    assert (out / "summary.md").read_text().startswith("# kernfuzz nightly: red")
    assert run_action(tmp_path, out, MODE="weekly", TARGETS=TOY) == 2


@pytest.mark.nightly
def test_verify_fetches_the_base_of_a_shallow_checkout_and_rejects_a_bad_patch(tmp_path):
    def kernel(factor):
        return NUMPY_PRELUDE + f"@target\ndef mine(x): return softmax(x) * {factor}\n"

    origin, out = Repository(tmp_path / "origin"), tmp_path / "out"
    origin.commit({"a.py": kernel(1), "b.py": kernel(1)})
    base = origin.git("rev-parse", "HEAD").decode().strip()
    origin.commit({"a.py": kernel(2)})
    origin.git("clone", "--depth=1", origin.path.as_uri(), tmp_path / "checkout")
    inputs = {"MODE": "verify", "BASE": base, "TARGETS": "a.py\nb.py"}
    options = f"--python={sys.executable}\n--no-speed\n--jobs=1\n--cases=20"
    inputs |= {"TARGET_OPTIONS": options, "TIME": "1h"}
    assert run_action(tmp_path / "checkout", out, **inputs) == 1
    summary = (out / "summary.md").read_text()
    assert summary.index("**reject") < summary.index("**accept")
    assert len(json.loads((out / "findings.sarif").read_text())["runs"]) == 1
    assert list((out / "findings").rglob("*.json"))
