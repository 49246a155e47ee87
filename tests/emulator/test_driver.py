"""The stand-in driver, against CUDA's own header and stub library."""

import ctypes
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from executor import FOLDER, library
from test_runtime import SOURCES, build, exported, needs_nvcc, run

KERNEL = """__device__ int offset;
extern "C" __global__ void scale(char factor, int* value) { *value = *value * factor + offset; }
"""


def in_toolkit(pattern):
    toolkit = Path(shutil.which("nvcc")).resolve().parents[1]
    return next(toolkit.glob(pattern), None) or pytest.skip(f"no {pattern} in {toolkit}")


@needs_nvcc
def test_a_program_passes_its_own_checks_with_each_kind_of_image(tmp_path):
    (tmp_path / "kernel.cu").write_text(KERNEL)
    kinds = {
        "ptx": ["-ptx", "-arch=sm_80"],
        "fatbin": ["-fatbin", "-arch=sm_80", "--no-compress"],
        "cubin": ["-cubin", "-arch=sm_80", "-lineinfo"],
    }
    for name, flags in kinds.items():
        subprocess.run(["nvcc", *flags, "kernel.cu", "-o", name], cwd=tmp_path, check=True)
    stubs = in_toolkit("lib*/stubs")
    program = build(tmp_path, SOURCES / "driver.cu", f"-L{stubs}", "-lcuda")
    result = run(program, *(tmp_path / name for name in kinds))
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@needs_nvcc
def test_it_has_every_name_of_the_real_driver():
    names = {name for name in exported(in_toolkit("lib*/stubs/libcuda.so")) if name[:2] == "cu"}
    assert names <= exported(FOLDER / "libkernfuzz-emulator.so")


@needs_nvcc
def test_error_codes_have_the_names_that_the_header_gives_them():
    header = in_toolkit("include/cuda.h").read_text()
    names = {int(code): name for name, code in re.findall(r"(CUDA_ERROR_\w+) += (\d+)", header)}
    name, ours = ctypes.c_char_p(), {}
    for code in range(1, 1000):
        if library().cuGetErrorName(code, ctypes.byref(name)) == 0:
            ours[code] = name.value.decode()
    assert {710, 716, 719} < set(ours)
    assert ours == {code: names[code] for code in ours}


@pytest.mark.parametrize("major", [12, 13])
def test_each_runtime_reports_its_own_version(major):
    version = ctypes.c_int()
    ctypes.CDLL(str(FOLDER / f"libcudart.so.{major}")).cudaRuntimeGetVersion(ctypes.byref(version))
    assert version.value // 1000 == major
