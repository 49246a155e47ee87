"""cuBLAS on the host: its interface, and the checks that its operands get."""

import ctypes
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from executor import FOLDER, INPUT, OUTPUT, SCRATCH, add_memory, aligned, begin, end, library
from test_runtime import SOURCES, build, exported, needs_nvcc, ptx_for, run

NOT_SUPPORTED = 15


def real_library(name):
    toolkit = Path(shutil.which("nvcc")).resolve().parents[1]
    path = next(toolkit.glob(f"lib*/lib{name}.so.1[23]"), None)
    if path is None:
        pytest.skip(f"no lib{name} in {toolkit}")
    return path


@needs_nvcc
def test_a_program_built_with_the_real_headers_passes_its_own_checks(tmp_path):
    folder = real_library("cublas").parent
    flags = ["-lcublas", "-lcublasLt", f"-Xlinker=-rpath={folder}", "-Xcompiler=-O1"]
    program = build(tmp_path, SOURCES / "blas.cu", *ptx_for(80), *flags)
    result = run("env", f"LD_PRELOAD={FOLDER / 'libkernfuzz-emulator.so'}", program)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@needs_nvcc
def test_every_published_name_is_defined_and_statuses_read_as_the_real_ones():
    path = real_library("cublas")
    headers = subprocess.run(
        ["nvcc", "-E", "-x", "c++", "/dev/stdin"],
        input="#include <cublasLt.h>\n#include <cublasXt.h>\n",
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    published = set(re.findall(r"cublas\w+", headers))
    published &= exported(path) | exported(real_library("cublasLt"))
    assert len(published) > 500
    assert published <= exported(FOLDER / "libkernfuzz-emulator.so")
    real = ctypes.CDLL(str(path))
    for name in ("cublasGetStatusName", "cublasGetStatusString"):
        ours, theirs = library()[name], real[name]
        ours.restype = theirs.restype = ctypes.c_char_p
        assert [ours(code) for code in range(20)] == [theirs(code) for code in range(20)]


def pointer(array, offset=0):
    return ctypes.c_void_p(array.ctypes.data + offset)


@pytest.fixture
def handle():
    made = ctypes.c_void_p()
    begin()
    assert library().cublasCreate_v2(ctypes.byref(made)) == 0
    yield made
    assert library().cublasDestroy_v2(made) == 0


def memory(name, role, count=16):
    array = aligned(np.ones(count, np.float32))
    add_memory(name, array, role)
    return array


def gemm(handle, a, b, c, m=4, n=4, k=4, beta=0.0):
    """On matrices of four rows."""
    alpha, beta = (ctypes.byref(ctypes.c_float(value)) for value in (1.0, beta))
    a, b, c = (pointer(x) if isinstance(x, np.ndarray) else x for x in (a, b, c))
    return library().cublasSgemm_v2(handle, 0, 0, m, n, k, alpha, a, 4, b, 4, beta, c, 4)


def test_a_product_is_reported_once_and_its_result_counts_as_written(handle):
    x, middle, out = memory("x", INPUT), memory("middle", SCRATCH), memory("out", OUTPUT)
    assert gemm(handle, x, x, middle) == gemm(handle, middle, x, out) == 0
    report = end()
    assert (out == 16).all()
    assert report["on_host"] == ["cublasSgemm"]
    assert "launched no kernel, and the host computed cublasSgemm in" in report["host_only"]
    assert set(report) == {"on_host", "host_only", "counts", "device"}


@pytest.mark.parametrize(
    ("operands", "message"),
    [
        ("short x out", "cublasSgemm read 2 elements past the end of short"),
        ("x short out", "cublasSgemm read 2 elements past the end of short"),
        ("x x short", "cublasSgemm wrote 2 elements past the end of short"),
        ("x before out", "cublasSgemm read 1 element before the start of short"),
        ("x odd out", "cublasSgemm read x at a misaligned address"),
        ("null x out", "cublasSgemm read through a null pointer"),
        ("x x far", "cublasSgemm wrote outside device memory"),
    ],
)
def test_a_bad_operand_is_a_fault_that_names_the_call(handle, operands, message):
    x, short, out = memory("x", INPUT, 17), memory("short", INPUT, 14), memory("out", OUTPUT)
    known = {"x": x, "short": short, "out": out, "null": None, "odd": pointer(x, 2)}
    known |= {"before": pointer(short, -4), "far": ctypes.c_void_p(1 << 20)}
    gemm(handle, *(known[name] for name in operands.split()))
    assert end()["fault"]["message"] == message
    assert (out == 1).all()


@pytest.mark.parametrize(
    ("unwritten", "tainted"),
    [("a", {3, 7, 11, 15}), ("b", {12, 13, 14, 15}), ("c", {15})],
)
def test_uninitialised_data_reaches_only_what_is_computed_from_it(handle, unwritten, tainted):
    def report_if_output_is(element):
        begin()
        operands = {name: memory(name, SCRATCH) for name in "abc"}
        for name, array in operands.items():
            library().cudaMemset(pointer(array), 0, ctypes.c_size_t(64 - 4 * (name == unwritten)))
        gemm(handle, *operands.values(), beta=1.0)
        out, source = memory("out", OUTPUT, 1), pointer(operands["c"], 4 * element)
        library().cudaMemcpy(pointer(out), source, ctypes.c_size_t(4), 3)
        return end().get("uninitialised")

    reports = [report_if_output_is(element) for element in range(16)]
    assert {element for element, report in enumerate(reports) if report} == tainted
    assert reports[15]["message"] == (
        f"cublasSgemm read a part of {unwritten} that nothing had written, and that reached out"
    )


def test_another_call_is_unsupported_by_name(handle):
    assert library().cublasStrsm_v2(handle) == NOT_SUPPORTED
    report = end()
    assert "the cuBLAS call cublasStrsm_v2" in str(report)
    assert "fault" not in report
