"""For `verify`: imports from a git revision in place of the working tree, and logs what is read.

The harness checks the log, since a file can be read in ways that no import hook sees.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import source_from_cache, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from ._emulator import extensions
from ._schema import ops_folder

_PACKAGE = Path(__file__).parent


@cache
def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


@cache
def _relative(path: Path, root: Path) -> Path | None:
    """Links within `root` are not followed, since a revision has its own."""
    for folder in [*reversed(path.parents), path]:
        if (real := _real(folder)).is_relative_to(root):
            relative = Path(os.path.normpath(real.relative_to(root) / path.relative_to(folder)))
            if relative.parts[:1] != ("..",):
                return relative
    return None


class _RevisionFinder:
    """Asks the other finders, which an editable install may have added to, and moves the answer."""

    def __init__(self, tree: Path, copy: Path) -> None:
        self._tree = tree
        self._copy = copy
        self._asking: set[tuple[int, str]] = set()  # another finder may ask all the others too

    def moved(self, path: str) -> str:
        """The revision's copy, if it has one."""
        absolute = Path(path).absolute()
        if _relative(absolute, self._copy) is not None:
            return path
        # The second is for a link that git does not have.
        for form in (absolute, _real(absolute)):
            relative = _relative(form, self._tree)
            if relative is not None and os.access(self._copy / relative, os.F_OK):
                return str(self._copy / relative)
        return path

    def _folders(self, entries: Iterable[object]) -> list[str]:
        """Each as of the revision, and then in the working tree, for what a build has put there."""
        folders = []
        for entry in entries:
            if isinstance(entry, str):
                folders.append(self.moved(entry))
                relative = _relative(Path(folders[-1]).absolute(), self._copy)
                if relative is not None:
                    folders.append(str(self._tree / relative))
        return list(dict.fromkeys(folders))

    def _ask_others(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None
    ) -> ModuleSpec | None:
        finder: Any
        for finder in list(sys.meta_path):
            where = path
            if finder is PathFinder:
                where = self._folders(sys.path if path is None else path)
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, where, target)):
                return spec  # type: ignore[no-any-return]
        return None

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        question = threading.get_ident(), name
        if name.partition(".")[0] == __package__ or question in self._asking:
            return None
        self._asking.add(question)
        try:
            spec = self._ask_others(name, path, target)
        finally:
            self._asking.remove(question)
        if spec is None or spec.origin is None or not isinstance(spec.loader, SourceFileLoader):
            return spec
        if (origin := self.moved(spec.origin)) == spec.origin:
            return spec
        folders = spec.submodule_search_locations
        folders = folders and [self.moved(folder) for folder in folders]
        return spec_from_file_location(name, origin, submodule_search_locations=folders)


class _ReadLog:
    """Each path ends with a zero byte. All the workers of a target append to one file."""

    def __init__(self, file: str) -> None:
        self._fd = os.open(file, os.O_WRONLY | os.O_APPEND)
        self._seen: set[str] = set()
        own = [_PACKAGE, _PACKAGE.resolve(), ops_folder()]
        self._own = tuple(f"{folder}{os.sep}" for folder in own)

    def add(self, file: object) -> None:
        if not isinstance(file, (str, bytes, os.PathLike)):
            return
        path = str(Path(os.fsdecode(file)).absolute())
        with suppress(ValueError):
            path = source_from_cache(path) if path.endswith(".pyc") else path
        if path not in self._seen and not path.startswith(self._own):
            self._seen.add(path)
            os.write(self._fd, os.fsencode(path) + b"\0")

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            if arguments[2] & os.O_ACCMODE != os.O_WRONLY:
                self.add(arguments[0])
        elif event == "import":  # which has a file only for an extension module
            self.add(arguments[1])
        elif event == "ctypes.dlopen":
            self.add(arguments[0])
        elif event == "subprocess.Popen":  # such as a compiler, with its sources
            for word in arguments[1]:
                self.add(Path(os.fsdecode(arguments[2] or ""), os.fsdecode(word)))


def watch_reads() -> None:
    """Does as the variables from fuzz/verify/revision_target.cpp say."""
    log = _ReadLog(os.environ.pop("KERNFUZZ_READ_LOG"))
    # A .pth file may have imported some of the user's code already.
    for module in list(sys.modules.values()):
        log.add(getattr(module, "__dict__", {}).get("__file__"))
    sys.addaudithook(log.audit)
    if copy := os.environ.pop("KERNFUZZ_REVISION", None):
        tree = os.environ.pop("KERNFUZZ_WORKING_TREE")
        finder = _RevisionFinder(Path(tree), Path(copy).resolve())
        sys.meta_path.insert(0, finder)
        extensions.settings.in_revision = finder.moved
        extensions.take_over()
