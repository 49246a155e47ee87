"""Makes a CUDA toolkit of the packages that `pip install kernfuzz[cuda]` brings.

Their nvcc is not on PATH. Nor can it link as it is: a wheel holds no links, so there is a
libcudart.so.13 and no libcudart.so. A folder of links in the cache gives it the usual layout.
"""

from __future__ import annotations

import os
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from ._emulator.caches import digest, root
from ._errors import TargetError


def _installed() -> Path | None:
    folders = (Path(entry, "nvidia/cu13").absolute() for entry in sys.path if entry)
    return next((folder for folder in folders if os.access(folder / "bin/nvcc", os.X_OK)), None)


def _fill(folder: Path, packages: Path, final: Path) -> None:
    for name in ("bin", "lib64"):
        (folder / name).mkdir(parents=True)
    (folder / "lib").symlink_to("lib64")
    for name in ("include", "nvvm"):
        (folder / name).symlink_to(packages / name)
    for library in sorted(packages.glob("lib/*")):
        stem, suffix, _ = library.name.partition(".so.")
        for name in {library.name, stem + suffix.rstrip(".")}:
            if not (folder / "lib64" / name).is_symlink():
                (folder / "lib64" / name).symlink_to(library)
    for tool in packages.glob("bin/*"):
        if tool.name not in ("nvcc", "nvcc.profile"):
            (folder / "bin" / tool.name).symlink_to(tool)
    command = shlex.join([str(packages / "bin/nvcc"), f"-L{final}/lib64"])
    (folder / "bin/nvcc").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    (folder / "bin/nvcc").chmod(0o755)


def get_cuda_home() -> Path:
    """The CUDA toolkit that came with `kernfuzz[cuda]`, as for CUDA_HOME."""
    packages = _installed()
    if packages is None:
        raise TargetError(f"{sys.executable} has no nvcc from pip; install kernfuzz[cuda]")
    files = sorted(map(str, [*packages.glob("bin/*"), *packages.glob("lib/*")]))
    # A new compiler gets a new path, so that nothing that the old one built is taken for its work.
    final = root() / "toolkits" / digest(files, (packages / "bin/nvcc").stat().st_mtime_ns)
    if not final.exists():
        final.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=final.parent) as scratch:
            _fill(Path(scratch, "toolkit"), packages, final)
            try:
                Path(scratch, "toolkit").rename(final)
            except OSError:
                if not final.exists():  # or else another process was first
                    raise
    return final


def with_nvcc() -> dict[str, str]:
    """This process's environment, with pip's nvcc on PATH if there is no other."""
    environment = dict(os.environ)
    if _installed() is not None and shutil.which("nvcc") is None:
        try:
            folder = get_cuda_home() / "bin"
        except OSError as error:
            # A command that compiles nothing must still run.
            print(f"kernfuzz: pip's nvcc cannot be set up: {error}", file=sys.stderr)
        else:
            environment["PATH"] = f"{environment.get('PATH', os.defpath)}{os.pathsep}{folder}"
    return environment
