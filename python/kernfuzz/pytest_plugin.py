"""`pytest corpus --kernfuzz-target my_kernels.py` makes a test of each case file."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from ._check import Replayer, is_known_list
from ._errors import TargetError

_REPLAYERS = pytest.StashKey[dict[str, Replayer]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("kernfuzz").addoption(
        "--kernfuzz-target",
        action="append",
        default=[],
        metavar="TARGET",
        help="collect kernfuzz case files, and replay each on this target; may be repeated",
    )
    parser.getgroup("kernfuzz").addoption(
        "--kernfuzz-known",
        metavar="FILE",
        help="accepted findings; a case that fails only in those ways is an expected failure",
    )
    parser.getgroup("kernfuzz").addoption(
        "--kernfuzz-allow-incomplete",
        action="store_true",
        help="skip the cases that were not judged, however many they are, if some others were",
    )


def _is_case_file(path: Path) -> bool:
    """By a look at its text, so that a damaged case fails its test and is not passed over."""
    text = path.read_bytes().replace(b"\0", b"")  # UTF-16 too
    return b'"format"' in text and b'"op"' in text


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    wanted = parent.config.getoption("kernfuzz_target") and file_path.suffix == ".json"
    known = parent.config.getoption("kernfuzz_known")
    if wanted and not is_known_list(file_path, known) and _is_case_file(file_path):
        return CaseFile.from_parent(parent, path=file_path)
    return None


def pytest_collection_finish(session: pytest.Session) -> None:
    cases = [item for item in session.items if isinstance(item, CaseItem)]
    config = session.config
    options = {name: config.getoption(f"kernfuzz_{name}") for name in ("known", "allow_incomplete")}
    # As pytest's own arguments are, paths are relative to the folder in which it was started.
    folder = config.invocation_params.dir
    session.stash[_REPLAYERS] = {
        target: Replayer(target, [c.path for c in cases if c.target == target], folder, **options)
        for target in {case.target for case in cases}
    }


class CaseFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        for target in self.config.getoption("kernfuzz_target"):
            yield CaseItem.from_parent(self, name=Path(target).name.split(":")[-1], target=target)


class CaseItem(pytest.Item):
    def __init__(self, *, target: str, **node: Any) -> None:
        super().__init__(**node)
        self.target = target

    def runtest(self) -> None:
        self.session.stash[_REPLAYERS][self.target].test(self.path)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, (AssertionError, TargetError)):
            return str(excinfo.value)
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.path.name} on {self.target}"
