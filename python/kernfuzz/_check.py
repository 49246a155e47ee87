"""Fuzzing and replay as tests."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Union

from ._errors import TargetError
from ._load import target_of
from ._pip_toolkit import with_nvcc
from ._program import program

TargetLike = Union[str, "os.PathLike[str]", Callable[..., Any]]
PathLike = Union[str, "os.PathLike[str]"]

_EXIT_FINDINGS = 1
_EXIT_INCOMPLETE = 3


@dataclass
class _Run:
    code: int
    text: str
    report: dict[str, Any]  # empty if it ended before it had one

    @property
    def ran_to_the_end(self) -> bool:
        return bool(self.report) and "error" not in self.report and not self.report["interrupted"]

    def raise_if_failed(self) -> None:
        __tracebackhide__ = True
        if self.code == _EXIT_FINDINGS:
            raise AssertionError(self.text)
        if self.code != 0:
            raise TargetError(self.text)


def _callers_folder() -> Path:
    """Of the file that called the function that calls this; the working folder if there is none."""
    file = Path(sys._getframe(2).f_code.co_filename)
    return file.absolute().parent if file.is_file() else Path.cwd()


def _label(target: TargetLike, folder: Path) -> str:
    if not callable(target):
        return os.fspath(target)
    declared = target_of(target)
    if not Path(declared.file).is_file() or not declared.file.endswith(".py"):
        raise TargetError(f"a worker imports {declared.name}, so it must be in a .py file")
    if not declared.on_import:
        raise TargetError(
            f"a worker imports {declared.name}, so declare it at the top level of {declared.file}"
        )
    return f"{os.path.relpath(Path(declared.file).resolve(), folder.resolve())}:{declared.name}"


def _run(command: str, arguments: Sequence[str], folder: Path, **options: object) -> _Run:
    """Every relative path starts from `folder`."""
    switches = ["--allow-incomplete"] if options.pop("allow_incomplete", False) else []
    options = {"python": sys.executable, **{k: v for k, v in options.items() if v is not None}}
    environment = with_nvcc()
    if options["python"] == sys.executable:
        # pytest adds to sys.path, and a test module may need that to be imported.
        environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
    with tempfile.TemporaryDirectory() as temporary:
        report = options["json"] = Path(temporary, "report.json")
        flags = [f"--{name}={value}" for name, value in options.items()]
        result = subprocess.run(
            [program(), command, *switches, *flags, *arguments],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
        content = json.loads(report.read_bytes()) if report.exists() else {}
    place = "" if folder.samefile(".") else f"\nPaths are relative to {folder}"
    return _Run(result.returncode, (result.stdout + result.stderr).rstrip() + place, content)


def check(
    target: TargetLike,
    cases: int = 500,
    *,
    seed: int = 0,
    corpus: PathLike = "kernfuzz-corpus",
    known: PathLike | None = None,
    device: str | None = None,
    arch: str | None = None,
    python: PathLike | None = None,
    jobs: int = 1,
    args: Sequence[str] = (),
    allow_incomplete: bool = False,
) -> dict[str, Any]:
    """Fuzzes a target, and raises AssertionError with the shrunk findings if there are any.

    `target` is a declared function, or anything that `kernfuzz fuzz` takes; `args` are more
    arguments for that command. Findings are saved in `corpus`. It raises TargetError if the run is
    incomplete, unless `allow_incomplete` is set and some cases were judged. Otherwise it returns
    what `--json` writes. All paths are relative to the calling file.
    """
    __tracebackhide__ = True
    options = {"corpus": corpus, "known": known, "python": python, "jobs": jobs}
    options.update(device=device, arch=arch)
    folder = _callers_folder()
    arguments = [*args, "--", _label(target, folder)]
    run = _run(
        "fuzz",
        arguments,
        folder,
        cases=cases,
        seed=seed,
        allow_incomplete=allow_incomplete,
        **options,
    )
    run.raise_if_failed()
    return run.report


class Replayer:
    """Replays case files one by one, but first all at once, since loading a target is slow."""

    def __init__(
        self, target: TargetLike, files: Sequence[Path], folder: Path, **options: object
    ) -> None:
        self._folder = folder
        self._target = target
        self._files = files
        self._options = options

    def _replay(self, files: Sequence[Path]) -> _Run:
        arguments = ["--", _label(self._target, self._folder), *map(str, files)]
        return _run("replay", arguments, self._folder, **self._options)

    @cached_property
    def _whole(self) -> _Run:
        return self._replay(self._files)

    @cached_property
    def _passing(self) -> set[Path]:
        report = self._whole.report
        if not self._whole.ran_to_the_end or self._whole.code == _EXIT_INCOMPLETE:
            return set()
        # The report does not say which cases were not judged.
        if not report["judged"] == report["cases"] == len(self._files):
            return set()
        return set(self._files) - {Path(finding["case"]) for finding in report["findings"]}

    def test(self, file: Path) -> None:
        """A case that was not judged is skipped, unless the replay as a whole is incomplete.

        One that fails only in known ways is an expected failure.
        """
        __tracebackhide__ = True
        import pytest

        if file in self._passing:
            return
        run = self._replay([file]) if len(self._files) > 1 else self._whole
        if run.code == _EXIT_INCOMPLETE and run.ran_to_the_end:
            if self._whole.code == _EXIT_INCOMPLETE:
                raise TargetError(self._whole.text)
            if run.report["judged"] > 0:
                return  # by one target of several
            pytest.skip(_why_not_judged(run.report))
        run.raise_if_failed()
        for finding in run.report["findings"]:
            if Path(finding["case"]) == file:
                pytest.xfail(_as_reason(finding["reason"]))


def _as_reason(text: str) -> str:
    """GitHub would take these for commands in pytest's output."""
    return text.replace("##[", "##\\[").replace("\r", " ").replace("\n", " ")


def _why_not_judged(report: dict[str, Any]) -> str:
    reasons: list[str] = [reason for entry in report["targets"] for reason in entry["refusals"]]
    if reasons:
        return _as_reason(reasons[0])
    return "it is ill-conditioned" if report["ill_conditioned"] else "it is a case of another op"


def _case_files(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Those that `kernfuzz replay` takes. `Path.rglob` would not follow links."""
    if folder.resolve() in seen:
        return
    seen.add(folder.resolve())
    for path in sorted(folder.iterdir(), key=lambda path: (path.is_symlink(), path)):
        if path.name.startswith("."):
            continue
        if not path.exists():
            raise FileNotFoundError(f"{path} is a link that leads nowhere")
        if path.is_dir():
            yield from _case_files(path, seen)
        elif path.suffix.lower() == ".json":
            yield path


def is_known_list(file: Path, known: PathLike | None) -> bool:
    return file.name == "known.json" or bool(known and Path(known).resolve() == file.resolve())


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
    arch: str | None = None,
    python: PathLike | None = None,
    allow_incomplete: bool = False,
) -> Callable[..., None]:
    """A pytest test for each case file in a folder. All paths are relative to the calling file.

    Give the result a test's name: `test_corpus = kernfuzz.corpus_tests(my_norm, "corpus")`.
    """
    import pytest

    base = _callers_folder()
    root = base / folder
    if not root.is_dir():
        raise FileNotFoundError(f"{root} is not a folder")
    files = [
        f for f in sorted(_case_files(root, set())) if not is_known_list(f, known and base / known)
    ]
    if callable(target):
        files = [file for file in files if not _is_of_another_op(file, target_of(target).op.name)]
    options = {"known": known, "device": device, "arch": arch, "python": python}
    replayer = Replayer(target, files, base, allow_incomplete=allow_incomplete, **options)

    def test_no_case() -> None:
        raise TargetError(f"not one case was judged: {root} has none for this target")

    if not files:
        return test_no_case  # pytest would skip a test that has no parameters

    def test(case: Path) -> None:
        __tracebackhide__ = True
        replayer.test(case)

    ids = [str(file.relative_to(root)) for file in files]
    return pytest.mark.parametrize("case", files, ids=ids)(test)
