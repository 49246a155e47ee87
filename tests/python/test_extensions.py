"""Extensions, as far as a PyTorch with no CUDA can show. nightly_extensions.py has the rest."""

import json
import sys
import textwrap

import pytest
from conftest import needs_nvcc
from python_support import framework, fuzz, run, run_python, write

SQUARES = '''
import os, sys
sys.modules["torch"] = None  # TVM-FFI would take seconds to import it.
os.environ["TVM_FFI_CUDA_ARCH_LIST"] = "9.0"
import numpy as np
import tvm_ffi.cpp

SOURCE = """
#include "last.h"

__global__ void square(float* x, int count) {
  const int i = threadIdx.x;
  if (i <= LAST) x[i] *= x[i];  // here
}

void squares(tvm::ffi::TensorView x) {
  float* copy;
  cudaMalloc(&copy, 4 * x.size(0));
  cudaMemcpy(copy, x.data_ptr(), 4 * x.size(0), cudaMemcpyHostToDevice);
  square<<<1, 32>>>(copy, x.size(0));
  cudaMemcpy(x.data_ptr(), copy, 4 * x.size(0), cudaMemcpyDeviceToHost);
}
"""
module = tvm_ffi.cpp.load_inline(
    "squares",
    cuda_sources=SOURCE,
    functions="squares",
    extra_cuda_cflags=["-gencode", "arch=compute_90,code=sm_90"],
    extra_include_paths=["."],
    build_directory="for_the_gpu",
)
x = np.arange(4, dtype=np.float32)
module.squares(x)
print(x.tolist())
'''

TARGETS = """
import ctypes, functools, types
import kernfuzz, torch
import kernels

target = kernfuzz.target("softmax", devices=None, backward=False)
library = ctypes.CDLL("./libkernels.so")
launch = library.launch
shim = ctypes.CDLL("./libshim.so")
plain_c = ctypes.CDLL("libm.so.6")

class Holder:
    def __init__(self): self.library = library
    def run(self, x): return self.library.launch(x)

holder = Holder()

torch.library.define("mine::on_cuda", "(Tensor x) -> Tensor")
torch.library.impl("mine::on_cuda", "cuda", lambda x: x)
torch.library.define("mine::on_both", "(Tensor x) -> Tensor")
torch.library.impl("mine::on_both", ("cpu", "cuda"), lambda x: x)
alias, space = torch.ops.mine.on_cuda.default, torch.ops.mine

@functools.cache
def built():
    from torch.utils.cpp_extension import load
    return load("later", ["later.cpp", "later.cu"])

def built_for_the_cpu():
    from torch.utils.cpp_extension import load
    return load("later", ["later.cpp"])

@target
def cuda_by_library(x): return library.launch(x)
@target
def cuda_by_function(x): return launch(x)
@target
def cuda_by_dependency(x): return shim.shim(x)
@target
def cuda_by_object(x): return holder.run(x)
@target
def cuda_by_package(x): return kernels.fast(x)
@target
def cuda_by_operator(x): return torch.ops.mine.on_cuda(x)
@target
def cuda_by_alias(x): return alias(x)
@target
def cuda_by_namespace(x): return space.on_cuda(x)
@target
def cuda_built_later(x): return built().softmax(x)
@target
def cpu_plain(x): return x.softmax(-1)
@target
def cpu_beside_cuda(x): return kernels.slow(x)
@target
def cpu_in_c(x): return plain_c.expf(x)
@target
def cpu_operator(x): return torch.ops.mine.on_both(torch.ops.aten.softmax(x, -1))
@target
def cpu_built_later(x): return built_for_the_cpu().softmax(x)
"""


def line_with(file, text):
    return 1 + next(i for i, line in enumerate(file.read_text().splitlines()) if text in line)


@needs_nvcc
@pytest.mark.nightly
def test_an_inline_kernel_passes_and_a_fault_in_an_older_header_is_at_its_line(kernfuzz, tmp_path):
    def emulate():
        result = kernfuzz("emulate", "--json=seen.json", "--", framework("tvm-ffi"), "squares.py")
        return result, json.loads((tmp_path / "seen.json").read_text())

    write(tmp_path, SQUARES, "squares.py", prelude="")
    (tmp_path / "wrong.h").write_text("#define LAST count\n")
    (tmp_path / "last.h").write_text("#define LAST count - 1\n")
    result, _ = emulate()
    assert (result.returncode, result.stdout) == (0, "[0.0, 1.0, 4.0, 9.0]\n"), result.stderr
    assert not (tmp_path / "for_the_gpu").exists()

    (tmp_path / "wrong.h").replace(tmp_path / "last.h")
    result, seen = emulate()
    assert result.returncode == 1, result.stderr
    (site,) = [fault["site"] for fault in seen["faults"]]
    file = tmp_path / "squares.py"
    assert (site["kind"], site["line"]) == ("out_of_bounds", line_with(file, "// here"))
    assert tmp_path / site["file"] == file


@needs_nvcc
def test_only_targets_that_lead_to_cuda_code_leave_the_cpu(kernfuzz, tmp_path):
    (tmp_path / "k.cu").write_text(
        '__global__ void k() {}\nextern "C" void launch() { k<<<1, 1>>>(); }'
    )
    (tmp_path / "shim.c").write_text("void launch(void);\nvoid shim(void) { launch(); }\n")
    flags = ["-shared", "-Xcompiler", "-fPIC"]
    run("nvcc", *flags, "k.cu", "-o", "libkernels.so", cwd=tmp_path)
    links = ["-L.", "-lkernels", f"-Xlinker=-rpath={tmp_path}"]
    run("nvcc", *flags, "-cudart=none", "shim.c", *links, "-o", "libshim.so", cwd=tmp_path)
    package = """
        import ctypes
        _C = ctypes.CDLL("./libkernels.so")
        def fast(x): return _C.launch(x)
        def slow(x): return x.softmax(-1)
    """
    write(tmp_path, package, "kernels.py", prelude="")
    write(tmp_path, TARGETS, prelude="")
    script = """
        from kernfuzz._load import load_file
        loaded = load_file("mine.py")
        print(*(f"{name} {device}" for name, (_, device) in loaded.placed(None).items()), sep="\\n")
        print(*(f"{name} {why}" for name, why in loaded.absent.items()), sep="\\n")
    """
    result = run_python(tmp_path, "-c", textwrap.dedent(script))
    places = dict(line.split(" ", 1) for line in result.stdout.splitlines())
    assert len(places) == TARGETS.count("@target"), result.stderr
    for name, place in places.items():
        assert place == "cpu" if name.startswith("cpu") else "it calls CUDA code" in place, name


def test_a_pytorch_with_no_cuda_is_named_as_the_cause(kernfuzz, tmp_path):
    assert kernfuzz("new", "rms_norm", "--lang", "extension", "--out", "new.py").returncode == 0
    hidden = """
        @kernfuzz.target("softmax", refuses=Exception)
        def hidden(x):
            return eval("torch.utils.cpp_extension.load_inline('a', '', ' ', build_directory='.')")
    """
    write(tmp_path, hidden, prelude="import kernfuzz, torch.utils.cpp_extension\n")
    for file in ("new.py", "mine.py"):
        result = fuzz(kernfuzz, file)
        assert result.returncode == 3
        assert f"the PyTorch of {sys.executable} has no CUDA" in result.stderr


def test_nvcc_is_asked_for_ptx_whatever_was_asked_of_it(kernfuzz, tmp_path, monkeypatch):
    (tmp_path / "cuda/bin").mkdir(parents=True)
    (tmp_path / "cuda/bin/nvcc").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (tmp_path / "cuda/bin/nvcc").chmod(0o755)
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "cuda"))
    monkeypatch.setenv("NVCC_APPEND_FLAGS", "-arch=native -DB")
    kept = ["-DA=two words", "-Xcompiler", "-code=x", "*"]
    asked = [
        "-arch",
        "sm_70",
        *kept,
        "--generate-code=arch=compute_90,code=sm_90",
        "-cudart",
        "static",
    ]
    script = "import os, sys; os.execvp('nvcc', sys.argv)"
    result = kernfuzz("emulate", "--", sys.executable, "-c", script, *asked)
    added = ["-gencode=arch=compute_80,code=compute_80", "-cudart=shared", "-lineinfo"]
    assert result.stdout.splitlines() == [*kept, "-DB", *added]


def test_what_a_killed_build_left_is_removed_and_a_finished_one_is_kept(tmp_path):
    script = """
        import os, pathlib, sys
        from kernfuzz._emulator.build_folder import building_in
        folder = pathlib.Path("build").absolute()
        with building_in(folder):
            print(*os.listdir(folder), flush=True)
            (folder / sys.argv[1]).touch()
            if sys.argv[1] == "lock":
                os.kill(os.getpid(), 9)
    """
    found = [
        run_python(tmp_path, "-c", textwrap.dedent(script), name).stdout.strip()
        for name in ("a.o", "lock", "b.o")
    ]
    assert found == ["", "a.o", ""]


def test_inline_sources_get_the_lines_of_a_template_or_of_a_file_that_was_read(tmp_path):
    (tmp_path / "read.cu").write_text("int a;\nint b;\n")
    script = '''
        from kernfuzz._emulator.inline_lines import calling_files, with_lines
        name = "b"
        template = f"""#define TWO \\\\
          2
        struct Pair {{
          int {name};
          int last_of_them;
        }};"""
        for text in (template, open("read.cu").read(), "void " + "made_up();"):
            print(with_lines(text, calling_files()), end="\\0")
    '''
    file = tmp_path / write(tmp_path, script, prelude="")
    template, read, made_up, _ = run_python(tmp_path, file).stdout.split("\0")
    assert f'#line {line_with(file, "last_of_them")} "{file}"\n  int last_of_them;' in template
    assert "#define TWO \\\n  2\n" in template
    assert read == f'#line 1 "{tmp_path}/read.cu"\nint a;\nint b;\n'
    assert made_up == "void made_up();"
