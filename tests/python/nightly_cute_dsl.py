"""CuTe DSL kernels on the emulator, and the ready-made targets that are written in it."""

import pytest
from conftest import ROOT
from python_support import assert_clean, framework, fuzz, write, write_case

pytestmark = pytest.mark.nightly

# One thread for each row. It compiles for each width.
KERNEL = """
import cuda.bindings.driver as cuda
import cutlass
import cutlass.cute as cute
import torch
from cutlass.cute.runtime import from_dlpack

@cute.kernel
def normalise(x: cute.Tensor, out: cute.Tensor, eps: cutlass.Float32):
    row = cute.arch.block_idx()[0]
    squares = cutlass.Float64(0)
    for column in cutlass.range(x.shape[1] + EXTRA):
        value = cutlass.Float64(x[row, column])  # the load
        squares += value * value
    scale = cute.math.rsqrt(squares / x.shape[1] + cutlass.Float64(eps))
    for column in cutlass.range(x.shape[1]):
        out[row, column] = cutlass.Float32(cutlass.Float64(x[row, column]) * scale)
    LAST

@cute.jit
def launch(x: cute.Tensor, out: cute.Tensor, eps: cutlass.Float32, stream: cuda.CUstream):
    normalise(x, out, eps).launch(grid=(x.shape[0], 1, 1), block=(1, 1, 1), stream=stream)

def norm(x, eps, route="plain"):
    out = torch.empty_like(x)
    stream = cuda.CUstream(torch.cuda.current_stream().cuda_stream)
    tensors = [from_dlpack(tensor, enable_tvm_ffi=route == "tvm-ffi") for tensor in (x, out)]
    arguments = *tensors, cutlass.Float32(eps), stream
    if route == "plain":
        launch(*arguments)
    elif route == "compiled":
        cute.compile(launch, *arguments)(*arguments)
    else:
        cute.compile(launch, *arguments, options="--enable-tvm-ffi")(x, out, eps, stream)
    return out
"""
TARGET = """
import kernfuzz

@kernfuzz.target("rms_norm", backward=False, sizes={"rows": 2, "width": [3, 8]})
def mine(x, eps):
    return norm(x, eps)
"""
PROGRAM = """
x = torch.tensor([[3.0, 3.0], [-2.0, 2.0]], device="cuda")
for route in ("plain", "compiled", "tvm-ffi"):
    assert norm(x, 0.0, route).tolist() == [[1, 1], [-1, 1]]
"""


def source(folder, rest, extra=0, last="pass"):
    return write(folder, rest, prelude=KERNEL.replace("EXTRA", str(extra)).replace("LAST", last))


def line_of(text):
    return next(i for i, line in enumerate(KERNEL.splitlines(), 1) if text in line)


@pytest.fixture(scope="module")
def python():
    return framework("torch-pypi")


def test_each_way_to_call_a_kernel_works_under_emulate(kernfuzz, tmp_path, python):
    result = kernfuzz("emulate", "--", python, source(tmp_path, PROGRAM))
    assert result.returncode == 0, result.stderr
    assert "no kernel ran" not in result.stderr


def test_specialisations_count_alike_when_they_come_from_the_cache(kernfuzz, tmp_path, python):
    file = source(tmp_path, TARGET)
    for _ in range(2):
        result = fuzz(kernfuzz, file, "--python", python, cases=20)
        assert_clean(result, judged=20)
        assert result.report["targets"][0]["specialisations"] == 2


def test_a_fault_is_found_at_its_python_line(kernfuzz, tmp_path, python):
    result = fuzz(kernfuzz, source(tmp_path, TARGET, extra=1), "--python", python, cases=5)
    (finding,) = result.report["findings"]
    assert finding["check"] == "out_of_bounds"
    assert finding["site"]["file"].endswith("mine.py")
    assert finding["site"]["line"] == line_of("# the load")
    assert finding["site"]["kernel"] == "normalise"


@pytest.mark.parametrize("call", ["elect_one()", "cluster_wait()", "griddepcontrol_wait()"])
def test_code_for_a_later_gpu_is_unsupported(kernfuzz, tmp_path, python, call):
    last = f"with cute.arch.{call}: pass" if "elect" in call else f"cute.arch.{call}"
    result = fuzz(kernfuzz, source(tmp_path, TARGET, last=last), "--python", python, cases=2)
    assert result.returncode == 3
    assert "needs a later GPU" in result.stdout + result.stderr
    assert not (result.report or {}).get("findings")


def test_a_compiler_that_holds_the_gil_is_not_a_hang(kernfuzz, tmp_path, python):
    slow = """
import ctypes
from cutlass.base_dsl.compiler import Compiler

plain_compile = Compiler.compile

def slow_compile(*arguments, **named):
    ctypes.PyDLL(None).sleep(30)  # past five times the least time-out
    return plain_compile(*arguments, **named)

Compiler.compile = slow_compile
"""
    file, case = source(tmp_path, TARGET + slow), write_case(tmp_path, "rms_norm")
    assert_clean(kernfuzz("replay", file, case, "--python", python, "--timeout", "1s"))


@pytest.mark.parametrize("family", ["quack", "flash_attn4"])
def test_ready_made_targets_show_only_their_known_faults(kernfuzz, python, family):
    known = ROOT / "ci/known-emulated-cute.json"
    result = fuzz(kernfuzz, f"{family}.*", "--python", python, "--known", known, cases=100)
    assert_clean(result, judged=50)
