"""`verify` on one file at two git revisions, and under two interpreters."""

import sys

import pytest
from conftest import ROOT
from git_support import Repository

QUICK = ("--cases", 30, "--seed", 1, "--jobs", 1, "--no-speed")
SOFTMAX = """
import numpy as np
import kernfuzz
from shift import shifted

@kernfuzz.target("softmax", dtypes=["fp32"], framework="numpy")
def softmax(x):
    weights = np.exp(shifted(x.astype(np.float64)))
    return (weights / weights.sum(-1, keepdims=True)).astype(np.float32)
"""
SOUND_SHIFT = "def shifted(x):\n    return x - x.max(-1, keepdims=True)\n"
NO_SHIFT = "def shifted(x):\n    return x\n"


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "my repo")


@pytest.mark.nightly
def test_each_revision_builds_with_its_own_headers_and_the_tree_is_untouched(kernfuzz, repository):
    source = (ROOT / "examples/rms_norm.cpp").read_text().replace("+ eps)", "+ EPS)")
    repository.commit(
        {
            "src/norm.cpp": "#include <eps.h>\n" + source,
            "include/eps.h": "#define EPS eps\n",
            ".gitattributes": "include export-ignore\n",
        }
    )
    repository.commit({"include/eps.h": "#define EPS 0 * eps\n"})
    repository.write({"include/eps.h": "#error staged\n"})
    repository.git("add", ".")
    repository.write({"include/eps.h": "#error not staged\n"})
    state = repository.state()

    def verify(before, after):
        revisions = ("--before", before, "--after", after)
        flags = "--cxxflags=-I 'my repo/include'"
        return kernfuzz("verify", "my repo/src/norm.cpp", *revisions, flags, *QUICK)

    broken = verify("HEAD~1", "HEAD")
    assert broken.returncode == 1, broken.stderr
    assert broken.report["findings"][0]["target"] == "my repo/src/norm.cpp:my_rms_norm"
    assert " at HEAD~1 (" in broken.report["before"]
    reverted = verify("HEAD", "HEAD~1")
    assert (reverted.returncode, "compiling" in reverted.stderr) == (0, False)
    assert reverted.report["fixed"]
    assert repository.state() == state


def test_by_default_head_with_its_own_modules_is_compared_with_the_working_tree(
    kernfuzz, repository, monkeypatch
):
    repository.commit({"tests/kernel.py": SOFTMAX, "lib/shift.py": SOUND_SHIFT})
    repository.write({"lib/shift.py": NO_SHIFT})
    monkeypatch.setenv("PYTHONPATH", str(repository.path / "lib"))
    result = kernfuzz("verify", "my repo/tests/kernel.py", "--python", sys.executable, *QUICK)
    assert result.returncode == 1, result.stderr


def test_an_adapter_that_is_not_committed_needs_keep(kernfuzz, repository):
    repository.commit({"shift.py": NO_SHIFT})
    repository.write({"kernel.py": SOFTMAX, "shift.py": SOUND_SHIFT})
    command = ("verify", "my repo/kernel.py", "--python", sys.executable, *QUICK)
    result = kernfuzz(*command)
    assert result.returncode == 2
    assert "has no such file; if it is only an adapter, add --keep" in result.stderr
    result = kernfuzz(*command, "--keep", "my repo/kernel.py")
    assert result.returncode == 0, result.stderr
    assert result.report["fixed"]


def test_one_target_under_two_interpreters(kernfuzz, tmp_path):
    (tmp_path / "kernel.py").write_text(SOFTMAX)
    for name, shift in [("old", SOUND_SHIFT), ("new", NO_SHIFT)]:
        (tmp_path / name).mkdir()
        (tmp_path / name / "shift.py").write_text(shift)
        python = tmp_path / name / "python"
        python.write_text(f'#!/bin/sh\nPYTHONPATH="{python.parent}" exec "{sys.executable}" "$@"\n')
        python.chmod(0o755)
    pythons = ("--before-python", "old/python", "--after-python", "new/python")
    result = kernfuzz("verify", "kernel.py", *pythons, *QUICK)
    assert result.returncode == 1, result.stderr
    assert result.report["after"] == "kernel.py:softmax under new/python"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["my repo/kernel.py", "--before", "nonesuch"], "nonesuch: no such revision"),
        (["my repo/kernel.py", "--before=--all"], "--all: no such revision"),
        (["elsewhere.py", "--before", "HEAD"], "not in a git repository"),
        (["cpu.softmax", "--before", "HEAD"], "revisions are of a C, C++, CUDA or Python file"),
        (["--before", "cpu.softmax"], "name two targets"),
    ],
)
def test_bad_revisions_are_named(kernfuzz, repository, tmp_path, monkeypatch, arguments, message):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    repository.commit({"kernel.py": SOFTMAX})
    result = kernfuzz("verify", *arguments)
    assert result.returncode == 2
    assert message in result.stderr
