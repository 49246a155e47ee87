"""Takes every registered op through each stage. A failure says what a new op still lacks."""

import json
import math
import subprocess

import numpy as np
import pytest
from conftest import BUILD, OPS, PROGRAM, ROOT
from exported import export, python_passes

pytestmark = pytest.mark.skipif(
    not (BUILD / "lib/kernfuzz/faulty.so").exists(), reason="this build has no Highway"
)
SEEDED = ("--seed", 1, "--jobs", 1)


def planted_fault(op):
    """The first of the op's faults that has a known cause, with its true causes."""
    for line in (ROOT / "bench/causes.txt").read_text().splitlines():
        name, *causes = line.split()
        file = ROOT / f"kernels/faulty/faults/{name}.fault"
        head = file.read_text().splitlines() if file.exists() else []
        # A bias has no fixed values to minimize or export.
        if f"op: {op}" in head and "kind: biased_rounding" not in head and causes != ["-"]:
            return f"faulty.{name}", causes
    raise AssertionError(f"plant a fault in cpu.{op}, and give its cause in bench/causes.txt")


def elements(case):
    return sum(math.prod(tensor["shape"]) for tensor in case["tensors"].values())


class Found:
    """One op's planted fault, and the first finding of a campaign on it."""

    def __init__(self, op, folder):
        self.op, self.correct = op, f"cpu.{op}"
        self.faulty, self.causes = planted_fault(op)
        report = folder / "report.json"
        command = [PROGRAM, "fuzz", self.faulty, *SEEDED, "--cases", 300, "--json", report]
        subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, check=False)
        findings = json.loads(report.read_text())["findings"]
        assert findings, f"the generator of {op} does not reach {self.faulty}"
        self.finding = findings[0]
        self.path = folder / self.finding["case"]
        self.case = json.loads(self.path.read_text())


@pytest.fixture(scope="module", params=OPS)
def found(request, tmp_path_factory):
    return Found(request.param, tmp_path_factory.mktemp(request.param))


def expect_clean(result, cases, judged_share=0.75):
    assert result.returncode == 0, result.stdout + result.stderr
    (target,) = result.report["targets"]
    assert (target["cases"], target["refused"]) == (cases, 0)
    assert target["judged"] >= judged_share * cases  # the rest are ill-conditioned
    assert "not checked" not in result.stdout, "give the op the hooks of properties/relations.hpp"


def test_generate(kernfuzz, found):
    expect_clean(kernfuzz("fuzz", found.correct, *SEEDED, "--cases", 100), 100)


@pytest.mark.skipif(not (BUILD / "lib/kernfuzz/kernfuzz-guide").exists(), reason="no libFuzzer")
def test_mutate(kernfuzz, tmp_path, found):
    options = ["--engine", "guided", "--pool", "pool", "--cases", 200]
    # This engine does not repeat for a seed, and may go on mutating one ill-conditioned case.
    expect_clean(kernfuzz("fuzz", found.correct, *SEEDED, *options), 200, judged_share=0.5)
    assert len(list(tmp_path.glob(f"pool/{found.op}/*/*"))) > 20


def test_shrink(kernfuzz, found):
    assert elements(found.case) <= min(32, elements(found.case["finding"]["original"]))
    assert kernfuzz("replay", found.faulty, found.path).returncode == 1
    assert kernfuzz("replay", found.correct, found.path).returncode == 0


def test_explain(found):
    assert found.finding["cause"] in found.causes


def test_minimize_a_case(kernfuzz, tmp_path, found):
    original = {"format": 1} | found.case["finding"]["original"]
    (tmp_path / "large.json").write_text(json.dumps(original))
    result = kernfuzz("minimize", found.faulty, "large.json", "--out", "small.json")
    assert result.returncode == 0, result.stdout + result.stderr
    assert elements(json.loads((tmp_path / "small.json").read_text())) <= elements(found.case)
    assert kernfuzz("replay", found.faulty, "small.json").returncode == 1


def test_minimize_saved_tensors(kernfuzz, tmp_path, found):
    data = [row["name"] for row in OPS[found.op]["inputs"] if row["role"] == "data"]
    tensors = found.case["tensors"]
    np.savez(tmp_path / "call.npz", **{n: np.ones(tensors[n]["shape"], np.float32) for n in data})
    result = kernfuzz("minimize", found.correct, "--tensors", "call.npz", "--cases", 10)
    assert (result.returncode, "no failure" in result.stdout) == (1, True), result.stderr
    assert all(f"call.npz:{name}" in result.stdout for name in data)


def test_export(tmp_path, found):
    for target, passes in [(found.faulty, False), (found.correct, True)]:
        test = tmp_path / f"test_{passes}.py"
        export(target, found.path, "pytest", test)
        assert python_passes(test) == passes


def test_verify(kernfuzz, found):
    options = [*SEEDED, "--cases", 60, "--no-speed"]
    fix = ["--before", found.faulty, "--after", found.correct, "--fixes", found.path]
    assert kernfuzz("verify", *fix, *options).report["verdict"] == "accept"
    regression = ["--before", found.correct, "--after", found.faulty, "--corpus", found.path.parent]
    assert kernfuzz("verify", *regression, *options).report["verdict"] == "reject"


def test_python_target(kernfuzz, found):
    pytest.importorskip("torch")
    written = kernfuzz("new", found.op, "--out", "mine.py")
    assert written.returncode == 0, f"write examples/{found.op}.py"
    expect_clean(kernfuzz("fuzz", "mine.py", *SEEDED, "--cases", 100), 100)
