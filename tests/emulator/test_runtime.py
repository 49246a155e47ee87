"""Programs built by nvcc, run against the stand-in runtime."""

import ctypes
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from executor import FOLDER, ROOT, library

SOURCES = Path(__file__).parent / "cuda"
needs_nvcc = pytest.mark.skipif(shutil.which("nvcc") is None, reason="no nvcc")
# The report is printed from within the program, as a worker would send it.
SMALL = """#include <cstdio>
#include <dlfcn.h>
__global__ void arch(int* out) {
#ifdef __CUDA_ARCH__
  *out = __CUDA_ARCH__;
#endif
}
int main(int count, char**) {
  int *out, value = 0;
  cudaMalloc(&out, 4);
  arch<<<1, 1>>>(out);
  cudaGraph_t graph;
  if (count > 1) cudaGraphCreate(&graph, 0);
  cudaMemcpy(&value, out, 4, cudaMemcpyDeviceToHost);
  const auto end = reinterpret_cast<const char* (*)()>(dlsym(RTLD_DEFAULT, "kfemu_end"));
  std::printf("[%d, %s]", value, end());
}
"""


def build(folder, source, *flags):
    program = folder / "program"
    command = ["nvcc", "-std=c++17", "-cudart", "shared", *flags, source, "-o", program]
    subprocess.run(command, check=True)
    return program


def run(*command, arch="sm_80"):
    environment = os.environ | {"LD_LIBRARY_PATH": str(FOLDER), "KERNFUZZ_EMULATOR_ARCH": arch}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def build_small(folder, *flags):
    (folder / "small.cu").write_text(SMALL)
    return build(folder, folder / "small.cu", *flags)


def ptx_for(*archs):
    return [f"-gencode=arch=compute_{arch},code=compute_{arch}" for arch in archs]


@needs_nvcc
@pytest.mark.parametrize(
    ("source", "flag"),
    [
        ("runtime.cu", "--default-stream=per-thread"),
        ("libraries.cu", "-lineinfo"),
        ("libraries.cu", "-G"),
    ],
)
def test_a_program_passes_its_own_checks(tmp_path, source, flag):
    program = build(tmp_path, SOURCES / source, *ptx_for(80), "--no-compress", flag)
    for result in (run(program), run(program, "fault")):
        # One of the checks asks for more memory than the device has.
        errors = [line for line in result.stderr.splitlines() if "has no memory for" not in line]
        assert (result.returncode, result.stdout, errors) == (0, "", [])


@needs_nvcc
@pytest.mark.parametrize(
    ("flags", "arch"),
    [
        ([*ptx_for(75, 90), "-arch=sm_80"], 800),
        ([*ptx_for(90, 86), "--compress-mode=speed"], 860),
    ],
)
def test_the_ptx_nearest_to_sm_80_runs(tmp_path, flags, arch):
    if (
        any("--compress-mode" in flag for flag in flags)
        and "--compress-mode" not in run("nvcc", "--help").stdout
    ):
        pytest.skip("this nvcc has no --compress-mode")
    value, report = json.loads(run(build_small(tmp_path, *flags)).stdout)
    if "--no-compress" in report.get("unsupported", ""):
        pytest.skip(report["unsupported"])
    assert (value, report["device"]["arch"]) == (arch, f"sm_{arch // 10}")


@needs_nvcc
def test_small_floats_are_converted_as_cudas_headers_do_on_the_host(tmp_path):
    if "compute_100" not in run("nvcc", "--list-gpu-arch").stdout:
        pytest.skip("this nvcc has no sm_100")
    program = build(tmp_path, SOURCES / "small_floats.cu", *ptx_for("100a"), "--no-compress")
    result = run(program, arch="sm_100")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@needs_nvcc
def test_a_program_without_ptx_is_told_which_flag_to_give(tmp_path):
    _, report = json.loads(run(build_small(tmp_path, "-gencode=arch=compute_80,code=sm_80")).stdout)
    assert "-arch=sm_80" in report["unsupported"]
    assert not {"fault", "races", "harmless_races"} & set(report)


@needs_nvcc
def test_an_unsupported_call_stops_with_its_line_only_when_it_is_made(tmp_path):
    program = build_small(
        tmp_path, *ptx_for(80), "--no-compress", "-Xcompiler=-g1", "-Xlinker=-znow"
    )
    assert json.loads(run(program).stdout)[0] == 800
    _, report = json.loads(run(program, "graph").stdout)
    assert report["unsupported"] == f"the runtime call cudaGraphCreate, at {tmp_path}/small.cu:13"


def exported(path):
    listing = run("nm", "--dynamic", "--defined-only", path).stdout
    return set(re.findall(r" [B-Za-z] (\w+)", listing))


def test_only_cudas_interfaces_and_its_own_are_exported():
    names = exported(FOLDER / "libkernfuzz-emulator.so")
    declared = set(re.findall(r"(kfemu_\w+)\(", (ROOT / "emulator/api.h").read_text()))
    assert {name for name in names if not re.match(r"(__)?cu", name)} == declared


@needs_nvcc
def test_names_and_error_texts_are_the_real_runtimes():
    toolkit = Path(shutil.which("nvcc")).resolve().parents[1]
    path = next(toolkit.glob("lib*/libcudart.so.1[23]"), None)
    if path is None:
        pytest.skip(f"no libcudart in {toolkit}")
    assert exported(path) <= exported(FOLDER / "libkernfuzz-emulator.so") | exported(
        FOLDER / path.name
    )
    real, known = ctypes.CDLL(str(path)), 0
    for name in ("cudaGetErrorName", "cudaGetErrorString"):
        ours, theirs = library()[name], real[name]
        ours.restype = theirs.restype = ctypes.c_char_p
        codes = [code for code in range(1000) if ours(code) != theirs(-1)]
        assert [ours(code) for code in codes] == [theirs(code) for code in codes]
        known += len(codes)
    assert known > 40
