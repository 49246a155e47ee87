"""A folder that ninja builds in, which many workers share and which is never out of date."""

from __future__ import annotations

import fcntl
import json
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_KEPT_UNUSED_SECONDS = 7 * 24 * 3600  # as in core/runner/compile_cache.cpp


def _stamp(file: str) -> list[int] | None:
    """The first number is when the file last changed, which no copy or rename can set back."""
    try:
        # It is opened so that `verify` sees that the build has read it.
        descriptor = os.open(file, os.O_RDONLY)
    except OSError:
        return None
    status = os.fstat(descriptor)
    os.close(descriptor)
    return [status.st_ctime_ns, status.st_ino, status.st_size]


def _inputs_of_objects(folder: Path) -> dict[str, list[str]]:
    """Their sources and headers, but for those that the library writes into the folder."""
    if shutil.which("ninja") is None:
        return {}
    listing = subprocess.run(["ninja", "-t", "deps"], cwd=folder, capture_output=True, check=False)
    inputs: dict[str, list[str]] = {}
    files: list[str] = []
    # "a.o: #deps 2, ...", and then a file on each indented line
    for line in os.fsdecode(listing.stdout).splitlines():
        if line.startswith("    /") and not line.startswith(f"    {folder}/"):
            files.append(line[4:])
        elif ": #deps" in line:
            files = inputs[line.partition(": #deps")[0]] = []
    return inputs


def _record(folder: Path, began: int) -> str:
    """A file that was edited during the build gets a stamp that matches nothing."""

    def stamp(file: str) -> list[int]:
        found = _stamp(file)
        return found if found and found[0] < began else []

    inputs = _inputs_of_objects(folder)
    return json.dumps({name: {f: stamp(f) for f in files} for name, files in inputs.items()})


def _remove_stale_objects(folder: Path, record: str) -> None:
    """Ninja would miss a source that has been replaced by an older file."""
    for name, stamps in json.loads(record).items():
        if any(_stamp(file) != stamp for file, stamp in stamps.items()):
            (folder / name).unlink(missing_ok=True)


def _remove_unused(parent: Path) -> None:
    for lock in parent.glob("*.lock"):
        with suppress(OSError):
            if time.time() - lock.stat().st_mtime > _KEPT_UNUSED_SECONDS:
                shutil.rmtree(lock.with_suffix(""), ignore_errors=True)
                lock.unlink()


@contextmanager
def building_in(folder: Path) -> Iterator[None]:
    """Waits for its turn. The lock ends with the process that holds it, however that ends."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_name(f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        record = folder / "inputs.json"
        try:
            _remove_stale_objects(folder, record.read_text())
            record.unlink()
        except (FileNotFoundError, ValueError):
            # The last build was killed. It may have left PyTorch's lock, and compilers that are
            # still running. Those cannot write to a folder that has been removed.
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(exist_ok=True)
            _remove_unused(folder.parent)
        began = time.time_ns()
        try:
            yield
        except Exception:
            record.write_text(_record(folder, began))
            raise
        record.write_text(_record(folder, began))
