"""A copy of the CUDA toolkit, made of links, whose nvcc builds for the emulator.

Libraries agree on little but that the compiler is `$CUDA_HOME/bin/nvcc`, or else on PATH.
"""

from __future__ import annotations

import os
import re
import shlex
import shutil
import tempfile
from pathlib import Path

from .caches import cache, digest

_SCRIPT = Path(__file__).with_name("with-ptx.sh")
# The toolkit may be all of /usr or of a conda environment, whose other programs must stay put.
_TOOLS = re.compile(r"ptxas|nvlink|fatbinary|bin2c|cuobjdump|nvdisasm|nvprune|cu\+\+filt|tileiras")


def _parent() -> Path:
    """Libraries put the toolkit's path into shell commands as it is."""
    folder = cache() / "toolkits"
    if shlex.quote(str(folder)) == str(folder):
        folder.mkdir(parents=True, exist_ok=True)
        return folder
    folder = Path(tempfile.gettempdir(), f"kernfuzz-toolkits-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise PermissionError(f"{folder} belongs to another user")
    return folder


def _fill(folder: Path, home: Path, final: Path) -> None:
    for entry in home.iterdir():
        # Naming /usr/include to the compiler breaks the C++ library's #include_next.
        if entry.name != "bin" and entry.resolve() != Path("/usr/include"):
            (folder / entry.name).symlink_to(entry)
    (folder / "bin").mkdir()
    for tool in (home / "bin").iterdir():
        if _TOOLS.fullmatch(tool.name):
            (folder / "bin" / tool.name).symlink_to(tool)
    shutil.copyfile(_SCRIPT, folder / _SCRIPT.name)
    command = shlex.join(["/bin/sh", str(final / _SCRIPT.name), str(home / "bin/nvcc")])
    (folder / "bin/nvcc").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    (folder / "bin/nvcc").chmod(0o755)


def copy_of(home: Path) -> Path:
    if (home / _SCRIPT.name).exists():
        return home
    home = home.resolve()
    # A new compiler gets a new path, and so makes ninja build again.
    version = (home / "bin/nvcc").stat().st_mtime_ns
    final = _parent() / digest(str(home), version, _SCRIPT.read_text())
    if not final.exists():
        with tempfile.TemporaryDirectory(dir=final.parent) as scratch:
            (folder := Path(scratch, "toolkit")).mkdir()
            _fill(folder, home, final)
            try:
                folder.rename(final)
            except OSError:
                if not final.exists():  # or else another worker was first
                    raise
    return final


def _home() -> Path | None:
    """Found as PyTorch, TVM-FFI and FlashInfer find it."""
    named = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")
    nvcc = None if named else shutil.which("nvcc")
    home = Path(named or (Path(nvcc).absolute().parents[1] if nvcc else "/usr/local/cuda"))
    return home if (home / "bin/nvcc").exists() else None


def use() -> Path | None:
    """Puts the copy in the toolkit's place, for this process and its children."""
    if (home := _home()) is None:
        return None
    copy = copy_of(home)
    os.environ["CUDA_HOME"] = str(copy)
    path = os.environ.get("PATH", os.defpath)
    if not path.startswith(f"{copy}/bin{os.pathsep}"):
        os.environ["PATH"] = f"{copy}/bin{os.pathsep}{path}"
    # These hold a command, such as "ccache /opt/cuda/bin/nvcc".
    for name in ("PYTORCH_NVCC", "FLASHINFER_NVCC"):
        if (command := os.environ.get(name)) and _SCRIPT.name not in command:
            os.environ[name] = f"/bin/sh {copy / _SCRIPT.name} {command}"
    return copy
