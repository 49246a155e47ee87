"""Gives each extension that PyTorch or TVM-FFI builds at run time a folder in kernfuzz's cache.

Their own folders are shared with the builds for a GPU, and by both sides of a `verify`.
"""

from __future__ import annotations

import functools
import inspect
import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .build_folder import building_in
from .caches import cache, digest, root
from .imports import after_import
from .inline_lines import calling_files, with_lines

_BUILDERS = {
    "torch.utils.cpp_extension": ("load", "load_inline"),
    "tvm_ffi.cpp.extension": ("build", "build_inline"),
}
_PATHS = ("sources", "cpp_files", "cuda_files", "extra_include_paths")
_FLAGS = ("extra_cflags", "extra_cuda_cflags")


@dataclass
class _Settings:
    set_up_nvcc: Callable[[], None] | None = None  # if they are for the emulator
    in_revision: Callable[[str], str] | None = None  # a path's copy, for one side of a `verify`


settings = _Settings()


def _listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, (str, os.PathLike)) else list(value or ())


def _has_cuda(given: dict[str, Any]) -> bool:
    return any(given.get(name) for name in ("with_cuda", "cuda_sources", "cuda_files")) or any(
        str(file).endswith((".cu", ".cuh")) for file in _listed(given.get("sources"))
    )


def _find_paths(given: dict[str, Any]) -> None:
    moved = settings.in_revision or str
    if chosen := given.get("build_directory"):
        # Its headers, and paths in flags, would have been found from there.
        given["extra_include_paths"] = [*_listed(given.get("extra_include_paths")), chosen]
    start = Path(chosen or "").absolute()
    for name in filter(given.get, _PATHS):
        given[name] = [moved(str(Path(path).absolute())) for path in _listed(given[name])]
    for name in filter(given.get, _FLAGS):
        given[name] = [
            f"-I{moved(str(start / flag[2:]))}" if re.fullmatch(r"-I[\w./+-]+", flag) else flag
            for flag in given[name]
        ]


def _folder(build: Callable[..., Any], given: dict[str, Any], callers: list[str]) -> Path:
    library = sys.modules[build.__module__.partition(".")[0]]
    identity = {name: value for name, value in given.items() if name != "verbose"}
    if library.__name__ == "torch":
        # An edit then builds only the file that has changed. PyTorch renames a library that it
        # loads twice, but TVM-FFI counts on a new folder for new text.
        identity.update(cpp_sources=None, cuda_sources=None)
    where = callers[:2] if build.__name__.endswith("_inline") else []
    purpose = settings.set_up_nvcc is not None, bool(settings.in_revision)
    key = digest(sorted(identity.items()), where, purpose, library.__file__, library.__version__)
    parent = cache() if settings.set_up_nvcc else root()
    return parent / "extensions" / "{}-{}".format(re.sub(r"\W", "_", given["name"]), key)


def _in_own_folder(build: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(build)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        given = dict(inspect.signature(build).bind(*args, **kwargs).arguments)
        set_up_nvcc = settings.set_up_nvcc if _has_cuda(given) else None
        if not set_up_nvcc and not settings.in_revision:
            return build(*args, **kwargs)
        callers = calling_files()
        _find_paths(given)
        if set_up_nvcc:
            set_up_nvcc()
            if texts := _listed(given.get("cuda_sources")):
                given["cuda_sources"] = [with_lines(text, callers) for text in texts]
        folder = _folder(build, given, callers)
        with building_in(folder):
            return build(**{**given, "build_directory": str(folder)})

    return wrapper


def _wrap(module_name: str) -> None:
    module = sys.modules[module_name]
    for name in _BUILDERS[module_name]:
        if hasattr(module, name):
            setattr(module, name, _in_own_folder(getattr(module, name)))


@functools.cache
def take_over() -> None:
    for name in _BUILDERS:
        after_import(name, functools.partial(_wrap, name))
