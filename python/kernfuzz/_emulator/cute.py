"""Has CuTe DSL compile for the emulated device, and launch on it: see docs/cute-dsl.md."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from .._errors import TargetError, without_colours
from . import api
from .caches import cache, digest
from .imports import after_import, before_import

_RUNTIME = "libcute_dsl_runtime.so"
_ARCHIVE = "libcuda_dialect_runtime_static.a"
_FATBIN_MAGIC = bytes.fromhex("50ed55ba")
# As the DSL, its IR's verifier, NVVM and ptxas say it.
_NEEDS_LATER_GPU = re.compile(
    r"Unsupported GPU architecture '\w+'|expects arch to be .*|\w+ requires arch >= \w+"
    r"|\S+ Error: unsupported operation|'\S+'\s+requires\s+\.target\s+\w+"
)

_obstacles: list[str] = []


def _link_runtime(package: Path, runtime: Path) -> None:
    """The DSL's shared runtime has NVIDIA's inside, which needs the driver's private tables.

    It also ships the same wrappers as an archive, for programs that bring their own CUDA runtime.
    """
    root = package.parents[1]
    archives = [*root.glob(f"lib/{_ARCHIVE}"), *sorted(root.glob(f"cu*/lib/{_ARCHIVE}"))]
    if not archives:
        raise TargetError(f"this release of CuTe DSL, which has no {_ARCHIVE}")
    try:
        runtime.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=runtime.parent) as folder:
            linked = Path(folder, _RUNTIME)
            whole = ["-Wl,--whole-archive", str(archives[-1]), "-Wl,--no-whole-archive"]
            command = ["cc", "-shared", "-o", str(linked), *whole]
            subprocess.run(command, check=True, capture_output=True, text=True)
            linked.replace(runtime)
    except (OSError, subprocess.CalledProcessError) as error:
        cause = str(getattr(error, "stderr", error)).strip()
        raise TargetError(f"CuTe DSL, until cc can link its runtime: {cause}") from None


def _set_environment() -> None:
    spec = find_spec("cutlass")
    assert spec is not None
    package = Path(str(spec.origin)).parent
    # The PTX names its source files, so each installation has caches of its own.
    folder = cache() / "cute" / digest(package)
    os.environ.update(
        CUTE_DSL_ARCH=api.gpu().target,
        CUTE_DSL_LINEINFO="1",
        CUTE_DSL_CACHE_DIR=str(folder / "dsl"),
        QUACK_CACHE_DIR=str(folder / "quack"),
        FLASH_ATTENTION_CUTE_DSL_CACHE_DIR=str(folder / "flash-attn"),
    )
    os.environ.setdefault("FLASH_ATTENTION_CUTE_DSL_CACHE_ENABLED", "1")
    # They would have libraries choose another GPU's kernels, or load machine code.
    for name in ("QUACK_ARCH", "FLASH_ATTENTION_ARCH", "CUTE_DSL_PTXAS_PATH"):
        os.environ.pop(name, None)
    try:
        _link_runtime(package, folder / _RUNTIME)
    except TargetError as error:
        _obstacles.append(str(error))  # What only imports the DSL must still run.
        return
    listed = os.environ.get("CUTE_DSL_LIBS", "").split(os.pathsep)
    others = [path for path in listed if path and Path(path).name != _RUNTIME]
    os.environ["CUTE_DSL_LIBS"] = os.pathsep.join([str(folder / _RUNTIME), *others])


def _unsupported(what: str) -> TargetError:
    api.note_unsupported(what)
    return TargetError(f"unsupported by the emulator: {what}")


def _hint() -> str:
    return f" (the emulated GPU is {api.gpu().arch}; --arch picks another)"


def _embed(module: Any, dump: Path) -> None:
    """Puts the PTX in place of the machine code, so that every cache and export has it too."""
    from cutlass._mlir import ir

    binaries = [
        operation
        for operation in module.body.operations
        if operation.operation.name == "llvm.mlir.global"
        and "value" in operation.attributes
        and getattr(operation.attributes["value"], "value_bytes", b"").startswith(_FATBIN_MAGIC)
    ]
    if not binaries:
        return
    if len(binaries) != 1 or not dump.exists():
        raise _unsupported("a CuTe DSL function that does not compile to one module of PTX")
    ptx = dump.read_bytes().rstrip(b"\0")
    image = b"// specialisation %s\n%s\0" % (digest(ptx).encode(), ptx)
    with module.context:
        array = ir.Type.parse(f"!llvm.array<{len(image)} x i8>")
        binaries[0].attributes["global_type"] = ir.TypeAttr.get(array)
        binaries[0].attributes["value"] = ir.StringAttr.get(image)


def _compile_to_ptx() -> None:
    """No option of the DSL embeds PTX, and the copy that its cubins hold has no lines."""
    compiler = sys.modules["cutlass.base_dsl.compiler"].Compiler
    plain_compile = compiler.compile

    def compile_to_ptx(self: Any, module: Any, pipeline: str, *others: Any, **named: Any) -> Any:
        if _obstacles:
            raise _unsupported(_obstacles[0])
        chips = re.findall(r"cubin-chip='?(\w+)", pipeline)
        if not chips:
            return plain_compile(self, module, pipeline, *others, **named)
        if chips[-1].rstrip("af") != api.gpu().arch:
            raise _unsupported(f"a CuTe DSL function that is compiled for {chips[-1]}{_hint()}")
        with tempfile.TemporaryDirectory() as folder:
            # The user may be keeping the PTX too.
            kept = re.search(r"dump-ptx-path='(.*?)'", pipeline)
            stem = kept[1] if kept else f"{folder}/kernels"
            # The machine code is dropped, so ptxas need not optimise it.
            options = f"dump-ptx-path='{stem}' ptx-options=-O0 cubin-chip="
            result = plain_compile(
                self, module, options.join(pipeline.rsplit("cubin-chip=", 1)), *others, **named
            )
            _embed(module, Path(f"{stem}.{chips[-1]}.ptx"))
        return result

    compiler.compile = compile_to_ptx


def _report_later_architectures() -> None:
    """A kernel that needs a later GPU does not compile for this one, which is no fault of its."""
    dsl = sys.modules["cutlass.base_dsl.dsl"].BaseDSL
    plain_generate = dsl.generate_mlir

    def generate(*arguments: Any, **named: Any) -> Any:
        try:
            return plain_generate(*arguments, **named)
        except Exception as error:
            message = without_colours(str(error))
            if not (cause := _NEEDS_LATER_GPU.search(message)):
                raise
            place = re.search(r"--> (.+?:\d+)", message)
            at = f" at {place[1]}" if place else ""
            what = f"CuTe DSL code{at} that needs a later GPU: {cause[0]}{_hint()}"
            raise _unsupported(what) from error

    dsl.generate_mlir = generate


def set_up() -> None:
    before_import("cutlass", _set_environment)
    after_import("cutlass.base_dsl.compiler", _compile_to_ptx)
    after_import("cutlass.base_dsl.dsl", _report_later_architectures)
