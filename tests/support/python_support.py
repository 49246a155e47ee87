"""What the tests of Python targets share."""

import json
import math
import os
import subprocess
import sys
import textwrap
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from conftest import BUILD, CORPUS, ROOT

EXAMPLES = ROOT / "examples"
PACKAGE_PATH = BUILD / "lib/kernfuzz/python"

# A correct softmax, for the tests that are about something else.
NUMPY_PRELUDE = """
import kernfuzz
import numpy as np

def softmax(x):
    with np.errstate(invalid="ignore"):
        weights = np.nan_to_num(np.exp(x - x.max(-1, keepdims=True).astype(float)))
    weights[np.isnan(x)] = np.nan
    return weights / np.maximum(weights.sum(-1, keepdims=True), 1)

target = kernfuzz.target("softmax", framework="numpy")
"""

# Only the file python_hooks.py of attention knows the last parameter.
NEEDS_AN_OPS_HOOKS = """
@kernfuzz.target("attention", framework="numpy")
def mine(q, k, v, max_seqlen_q): ...
"""


def write(folder, source, name="mine.py", prelude=NUMPY_PRELUDE):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(prelude + textwrap.dedent(source))
    return name


def write_case(folder, op="softmax", name="case.json", params=None, **shapes):
    tensors = {key: {"shape": shape} for key, shape in (shapes or {"x": [2, 3]}).items()}
    case = {"format": 1, "op": op, "dtype": "fp32", "params": params or {}, "tensors": tensors}
    (folder / name).write_text(json.dumps(case))
    return name


def fuzz(kernfuzz, *arguments, cases=50, seed=1):
    return kernfuzz("fuzz", *arguments, "--cases", cases, "--seed", seed, "--jobs", 1)


def assert_clean(result, judged=1):
    assert result.returncode == 0, result.stdout + result.stderr
    assert all(target["judged"] >= judged for target in result.report["targets"])


def outputs_of(finding):
    return {finding["output"], *(other["output"] for other in finding["also"])}


def elements(folder, finding, tensor):
    return math.prod(json.loads((folder / finding["case"]).read_text())["tensors"][tensor]["shape"])


def run_python(folder, *arguments, python=sys.executable):
    """With the build's package importable."""
    return subprocess.run(
        [python, *arguments],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(PACKAGE_PATH)},
        capture_output=True,
        text=True,
        check=False,
    )


@cache
def framework(name):
    """The interpreter that has it, which is created the first time."""
    command = [ROOT / "ci/frameworks", name]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def assert_finds_the_empty_row_nan(kernfuzz, tmp_path, *options):
    findings = fuzz(kernfuzz, "pytorch.mha", *options, cases=150).report["findings"]
    (finding,) = [f for f in findings if f["check"] == "non_finite"]
    assert {"empty_row", "backward"} <= set(finding["needs"])
    assert "grad_in_proj_weight" in outputs_of(finding)
    assert elements(tmp_path, finding, "q") <= 2


def assert_finds_the_unwritten_gradient(kernfuzz, seed, *options):
    target = f"{EXAMPLES}/packed_attention.py:faulty"
    (finding,) = fuzz(kernfuzz, target, *options, cases=60, seed=seed).report["findings"]
    assert finding["check"] == "unwritten"
    assert "spare_tokens" in finding["needs"]


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def new_environment(folder):
    """It borrows this interpreter's pip, NumPy, pytest and PyTorch."""
    run(sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", folder / "venv")
    return folder / "venv"


def assert_installation_works(environment, folder):
    options = {"cwd": folder, "env": {"PATH": f"{environment}/bin:/usr/bin:/bin"}}
    prefix = Path(
        run("python", "-c", "import kernfuzz; print(kernfuzz.get_prefix())", **options).strip()
    )
    assert prefix.is_relative_to(environment)
    assert (prefix / "include/kernfuzz/target.hpp").exists()
    assert (prefix.parent / "py.typed").exists()
    for file in [prefix / "bin/kernfuzz", *(prefix / "lib/kernfuzz").glob("*")]:
        if file.is_file() and file.suffix != ".a":
            libraries = run("ldd", file)
            assert "not found" not in libraries
            assert "/build/" not in libraries.replace(str(environment), "")

    file = write(folder, "@target\ndef mine(x): return softmax(x)")
    assert "0 findings in 20 cases" in run("kernfuzz", "fuzz", file, "--cases=20", **options)
    command = ["pytest", "-q", "--kernfuzz-target", file, write_case(folder)]
    assert "1 passed" in run("python", "-m", *command, **options)
    hooked = write(folder, NEEDS_AN_OPS_HOOKS, "hooked.py")
    assert "hooked.py:mine" in run("kernfuzz", "targets", hooked, **options)
    if find_spec("torch"):
        command = ["kernfuzz", "replay", "pytorch.mha", CORPUS / "attention/mha-empty-row.json"]
        result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        assert "non-finite gradient in pytorch.mha" in result.stdout
