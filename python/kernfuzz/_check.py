"""Fuzzing and replay as tests."""

from __future__ import annotations

import inspect
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Union

from ._errors import TargetError
from ._load import target_of
from ._program import program

TargetLike = Union[str, "os.PathLike[str]", Callable[..., Any]]
PathLike = Union[str, "os.PathLike[str]"]

_EXIT_FINDINGS = 1


@dataclass
class _Run:
    code: int
    text: str
    report: dict[str, Any]  # empty if it ended before it had one

    def raise_if_failed(self) -> None:
        __tracebackhide__ = True
        if self.code == _EXIT_FINDINGS:
            raise AssertionError(self.text)
        if self.code != 0:
            raise TargetError(self.text)


def _label(target: TargetLike) -> str:
    if not callable(target):
        return os.fspath(target)
    declared = target_of(target)
    if not Path(declared.file).is_file() or not declared.file.endswith(".py"):
        raise TargetError(f"a worker imports {declared.name}, so it must be in a .py file")
    if not declared.on_import:
        raise TargetError(
            f"a worker imports {declared.name}, so declare it at the top level of {declared.file}"
        )
    return f"{os.path.relpath(declared.file)}:{declared.name}"


def _run(command: str, arguments: Sequence[str], **options: object) -> _Run:
    options = {"python": sys.executable, **{k: v for k, v in options.items() if v is not None}}
    environment = dict(os.environ)
    if options["python"] == sys.executable:
        # pytest adds to sys.path, and a test module may need that to be imported.
        environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    with tempfile.TemporaryDirectory() as folder:
        report = options["json"] = Path(folder, "report.json")
        flags = [f"--{name}={value}" for name, value in options.items()]
        result = subprocess.run(
            [program(), command, *flags, *arguments],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
        content = json.loads(report.read_bytes()) if report.exists() else {}
    return _Run(result.returncode, (result.stdout + result.stderr).rstrip(), content)


def check(
    target: TargetLike,
    cases: int = 500,
    *,
    seed: int = 0,
    corpus: PathLike = "kernfuzz-corpus",
    known: PathLike | None = None,
    device: str | None = None,
    python: PathLike | None = None,
    jobs: int = 1,
    args: Sequence[str] = (),
) -> dict[str, Any]:
    """Fuzzes a target, and raises AssertionError with the shrunk findings if there are any.

    `target` is a declared function, or anything that `kernfuzz fuzz` takes; `args` are more
    arguments for that command. Findings are saved in `corpus`. It raises TargetError if nothing
    could be tested, and otherwise returns what `--json` writes.
    """
    __tracebackhide__ = True
    options = {"corpus": corpus, "known": known, "device": device, "python": python, "jobs": jobs}
    run = _run("fuzz", [*args, "--", _label(target)], cases=cases, seed=seed, **options)
    run.raise_if_failed()
    return run.report


class Replayer:
    """Replays case files one by one, but first all at once, since loading a target is slow."""

    def __init__(self, target: TargetLike, files: Sequence[Path], **options: object) -> None:
        self._target = target
        self._files = files
        self._options = options

    def _replay(self, files: Sequence[Path]) -> _Run:
        return _run("replay", ["--", _label(self._target), *map(str, files)], **self._options)

    @cached_property
    def _passing(self) -> set[Path]:
        report = self._replay(self._files).report
        # The report does not say which cases were refused.
        if report.get("refused") != 0 or report["cases"] != len(self._files):
            return set()
        return set(self._files) - {Path(finding["case"]) for finding in report["findings"]}

    def test(self, file: Path) -> None:
        __tracebackhide__ = True
        import pytest

        if len(self._files) > 1 and file in self._passing:
            return
        run = self._replay([file])
        if run.report and run.report["refused"] == run.report["cases"]:
            reasons = [reason for entry in run.report["targets"] for reason in entry["refusals"]]
            pytest.skip(reasons[0] if reasons else "it is a case of another op")
        run.raise_if_failed()


def _is_of_another_op(file: Path, op: str) -> bool:
    try:
        return bool(json.loads(file.read_bytes())["op"] != op)
    except (ValueError, KeyError, TypeError):
        return False  # its test will say what is wrong with it


def corpus_tests(
    target: TargetLike,
    folder: PathLike,
    *,
    known: PathLike | None = None,
    device: str | None = None,
    python: PathLike | None = None,
) -> Callable[..., None]:
    """A pytest test for each case file in a folder, which may be relative to the calling file.

    Give the result a test's name: `test_corpus = kernfuzz.corpus_tests(my_norm, "corpus")`.
    """
    import pytest

    root = Path(inspect.stack(0)[1].filename).absolute().parent / folder
    if not root.is_dir():
        raise FileNotFoundError(f"{root} is not a folder")
    files = sorted(root.rglob("*.json"))
    if callable(target):
        files = [file for file in files if not _is_of_another_op(file, target_of(target).op)]
    replayer = Replayer(target, files, known=known, device=device, python=python)

    def test(case: Path) -> None:
        __tracebackhide__ = True
        replayer.test(case)

    ids = [str(file.relative_to(root)) for file in files]
    return pytest.mark.parametrize("case", files, ids=ids)(test)
