"""What the program writes harms no input, is never lost silently, and commands no CI server."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest
from conftest import CORPUS, PROGRAM, TOY
from python_support import fuzz, write, write_case

CORRECT = f"{TOY}:correct"
PAIR = ["verify", "--before", CORRECT, "--after", CORRECT, "--cases=5", "--no-speed"]
COMMANDS = "::error::one\n \t::add-mask::two\r::stop-commands::x\n\u2003::notice::y\na ##[error]b"


def run(folder, *arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run([PROGRAM, *arguments], cwd=folder, text=True, check=False, **options)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def inputs(tmp_path):
    (tmp_path / "cases").mkdir()
    write_case(tmp_path, "rms_norm", "cases/a.json")
    (tmp_path / "cases/damaged.json").write_text("{")
    stored = {"x": {"shape": [1, 1], "file": "x.bin"}}
    case = {"format": 1, "op": "rms_norm", "dtype": "fp32", "tensors": stored}
    (tmp_path / "stored.json").write_text(json.dumps(case))
    entry = {"case": "stored.json", "reason": "r"}
    (tmp_path / "list.json").write_text(json.dumps({"format": 1, "known": [entry]}))
    for name in ("x.bin", "k.cpp", "k.h", "mask.txt", "library"):
        (tmp_path / name).write_text("1")
    (tmp_path / "link").symlink_to("mask.txt")
    (tmp_path / "link-to-new").symlink_to("new.json")
    (tmp_path / "here").symlink_to(".")
    os.link(tmp_path / "mask.txt", tmp_path / "twin")
    return tmp_path


@pytest.mark.parametrize(
    "arguments",
    [
        ["replay", CORRECT, "cases/a.json", "--json", "here/cases/../cases/a.json"],
        ["replay", CORRECT, "cases", "--junit", "cases/damaged.json"],
        ["replay", CORRECT, "stored.json", "--html", "x.bin"],
        ["fuzz", CORRECT, "--known", "list.json", "--markdown", "list.json"],
        ["fuzz", CORRECT, "--known", "list.json", "--json", "stored.json"],
        ["fuzz", CORRECT, "--known", "list.json", "--json", "x.bin"],
        ["fuzz", CORRECT, "--corpus", "cases", "--json", "cases/a.json"],
        ["fuzz", "k.cpp:name", "--json", "k.cpp"],
        ["fuzz", "k.cpp", "--json", "k.h"],
        ["fuzz", "k.cpp", "--source", "library", "--json", "library"],
        ["fuzz", CORRECT, "--json", "new.json", "--junit", "link-to-new"],
        [*PAIR, "--fixes", "stored.json", "--json", "x.bin"],
        [*PAIR, "--corpus", "cases", "--json", "cases/damaged.json"],
        ["minimize", CORRECT, "--mask", "mask.txt", "--json", "link"],
        ["minimize", CORRECT, "--tensors", "x=mask.txt:name", "--json", "twin"],
        ["minimize", CORRECT, "cases/a.json", "--out", "new.json", "--json", "here/new.json"],
    ],
)
def test_a_report_overwrites_no_other_file_of_the_command(inputs, arguments):
    before = contents(inputs)
    result = run(inputs, *arguments)
    assert result.returncode == 2
    assert "would overwrite" in result.stderr or "cannot both write" in result.stderr
    assert contents(inputs) == before


def test_a_report_may_lie_among_the_cases(tmp_path):
    write_case(tmp_path, "rms_norm")
    for _ in range(2):
        assert run(tmp_path, "replay", CORRECT, ".", "--json", "r.json").returncode == 0


def test_a_stream_gets_one_report(tmp_path):
    result = run(tmp_path, "fuzz", CORRECT, "--cases=5", "--json", "/dev/stderr")
    assert json.loads(result.stderr)["outcome"] == "passed"


@pytest.mark.parametrize(
    "arguments",
    [
        ["--help"],
        ["targets", CORRECT],
        ["show", "case.json"],
        ["corpus", "list", CORPUS / "softmax"],
        ["export", CORRECT, "case.json", "--as", "gtest"],
        ["replay", CORRECT, "case.json"],
    ],
)
def test_a_failed_write_to_stdout_is_an_error(tmp_path, arguments):
    write_case(tmp_path, "rms_norm")
    with Path("/dev/full").open("w") as full:
        results = [run(tmp_path, *arguments, stdout=full)]
    results.append(run(tmp_path, *arguments, preexec_fn=lambda: os.close(1)))
    for result in results:
        assert result.returncode == 2
        assert "stdout: cannot write" in result.stderr


def test_no_report_says_passed_if_another_could_not_be_written(tmp_path):
    result = run(tmp_path, "fuzz", CORRECT, "--cases=5", "--json=r.json", "--junit=/dev/full")
    assert result.returncode == 2
    assert json.loads((tmp_path / "r.json").read_text())["outcome"] == "incomplete"


def assert_no_command(text):
    """As the GitHub runner's ActionCommand parses a line."""
    assert "error" in text
    assert [line for line in text.splitlines() if line.lstrip().startswith("::")] == []
    assert "##[" not in text


def test_what_a_kernel_says_is_no_workflow_command(kernfuzz, tmp_path):
    pytest.importorskip("numpy")
    source = f"""
        import os, time

        @kernfuzz.target("softmax", framework="numpy", name="##[error]name")
        def loud(x):
            if x.shape[0] > 1:
                raise kernfuzz.Refusal({COMMANDS!r})
            for piece in ("\\n:", ":error::in pieces #", "#[error]\\n", {COMMANDS!r}):
                os.write(2, piece.encode())
                time.sleep(0.02 if "PAUSE" in os.environ else 0)
            raise RuntimeError("\\n" + {COMMANDS!r})
    """
    name = write(tmp_path, source)
    formats = ("--junit", "r.xml", "--markdown", "r.md", "--html", "r.html")
    result = fuzz(kernfuzz, name, *formats, cases=10)
    assert result.returncode == 1
    assert_no_command(result.stdout + result.stderr)
    for report in ("report.json", "r.xml", "r.md", "r.html"):
        assert_no_command((tmp_path / report).read_text(encoding="utf-8"))
    assert "##[error]b" in result.report["findings"][0]["detail"]
    (command,) = [line for line in result.stdout.splitlines() if "kernfuzz replay" in line]
    assert "mine.py:##[error]name" in shlex.split(command)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PAUSE", "1")
        echoed = kernfuzz("replay", name, write_case(tmp_path, x=[1, 2])).stderr
    assert "in pieces" in echoed
    assert_no_command(echoed)


def test_what_a_compiler_quotes_is_no_workflow_command(kernfuzz, tmp_path):
    (tmp_path / "k.cpp").write_text('#pragma GCC error "\\n::error::quoted ##[error]too"\n')
    result = fuzz(kernfuzz, "k.cpp")
    assert result.returncode == 3
    assert "quoted" in result.stderr
    assert_no_command(result.stderr)
