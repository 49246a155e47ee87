"""Follows docs/tutorial.md as its reader would.

A `cuda` block is saved, and a `diff` block is applied to it. Commands are as in the README: each
must exit with 0 unless its comment says `exits N`, and print what its comment says that it prints.
A `text` block is the whole output of the command before it.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

from conftest import PROGRAM, ROOT, needs_nvcc
from test_readme import FENCED, without_times

IDENTITY = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in [("NAME", "test"), ("EMAIL", "test@example.invalid")]
}


def run_line(line, folder):
    environment = os.environ | IDENTITY | {"KERNFUZZ_CACHE": str(folder.parent / "cache")}
    environment["PATH"] = f"{PROGRAM.parent}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment |= {"CUDA_VISIBLE_DEVICES": "", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    code, _, comment = line.partition(" # ")
    result = subprocess.run(
        ["bash", "-c", code.replace("--time 30m", "--cases 200 --seed 1")],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )
    transcript = f"{line}\n{result.stdout}{result.stderr}"
    status = re.search(r"exits (\d)", comment)
    assert result.returncode == (int(status[1]) if status else 0), transcript
    assert all(claim in result.stdout for claim in re.findall(r'prints "(.*?)"', comment)), (
        transcript
    )
    return result.stdout


@needs_nvcc
def test_the_tutorial_does_what_it_says(tmp_path):
    kernel, output = tmp_path / "project/norm.cu", ""
    kernel.parent.mkdir()
    for language, block in FENCED.findall((ROOT / "docs/tutorial.md").read_text()):
        if language == "cuda":
            kernel.write_text(block)
        elif language == "diff":
            old, new = (line[1:] for line in block.splitlines())
            assert kernel.read_text().count(old) == 1
            kernel.write_text(kernel.read_text().replace(old, new))
        elif language == "text":
            assert without_times(output) == without_times(block)
        else:
            for line in block.splitlines():
                output = run_line(line, kernel.parent)
    assert (kernel.parent / "nightly/summary.md").exists()
