"""`kernfuzz emulate`, mostly on a script that drives the driver through ctypes."""

import json
import signal
import subprocess
import sys
import textwrap

import pytest
from conftest import PROGRAM, needs_nvcc
from python_support import write

# `copy` moves one float for each thread.
PRELUDE = r'''
import ctypes, os, sys
from ctypes import byref, c_float, c_size_t, c_void_p

PTX = b""".version 8.0
.target sm_80
.address_size 64
.file 1 "copy.cu"
.visible .entry copy(.param .u64 to, .param .u64 from) {
  .reg .b64 %rd<6>; .reg .b32 %r<2>; .reg .f32 %f<2>;
  ld.param.u64 %rd1, [to]; ld.param.u64 %rd2, [from];
  mov.u32 %r1, %tid.x; mul.wide.u32 %rd3, %r1, 4;
  add.s64 %rd4, %rd2, %rd3; add.s64 %rd5, %rd1, %rd3;
  .loc 1 7 0
  ld.global.f32 %f1, [%rd4];
  .loc 1 8 0
  st.global.f32 [%rd5], %f1;
  ret;
}"""
cuda, module, function = ctypes.CDLL("libcuda.so.1"), c_void_p(), c_void_p()
cuda.cuInit(0)
cuda.cuModuleLoadData(byref(module), PTX)
cuda.cuModuleGetFunction(byref(function), module, b"copy")

def floats(count, values=None):
    block = c_void_p()
    cuda.cuMemAlloc_v2(byref(block), c_size_t(4 * count))
    if values:
        cuda.cuMemcpyHtoD_v2(block, (c_float * len(values))(*values), c_size_t(4 * len(values)))
    return block

def copy(to, source, threads):
    arguments = (c_void_p * 2)(ctypes.addressof(to), ctypes.addressof(source))
    launched = cuda.cuLaunchKernel(function, 1, 1, 1, threads, 1, 1, 0, None, arguments, None)
    return launched or cuda.cuCtxSynchronize()

def read(block, count):
    values = (c_float * count)()
    cuda.cuMemcpyDtoH_v2(values, block, c_size_t(4 * count))
    return list(values)

to, source = floats(2), floats(2, [1, 2])
'''


@pytest.fixture
def emulate(kernfuzz, tmp_path):
    def run(script, **options):
        file = write(tmp_path, script, prelude=PRELUDE)
        result = kernfuzz("emulate", "--json", "seen.json", "--", sys.executable, file, **options)
        result.seen = json.loads((tmp_path / "seen.json").read_text())
        return result

    return run


def sites_of(faults):
    return [(fault["site"]["kind"], fault["site"].get("line")) for fault in faults]


def test_streams_and_the_exit_code_are_the_commands_own(emulate):
    script = "copy(to, source, 2); print(input(), read(to, 2)); sys.exit(7)"
    result = emulate(script, input="typed\n")
    assert (result.returncode, result.stdout) == (7, "typed [1.0, 2.0]\n")
    assert result.stderr == "kernfuzz: 1 kernel ran on the emulator, with no fault\n"


def test_arguments_reach_the_command_as_they_are(kernfuzz):
    words = ["--json", "[a,b]", "", "--", "-h", "two words"]
    result = kernfuzz("emulate", "--", "printf", "%s|", *words)
    assert (result.returncode, result.stdout) == (0, "|".join([*words, ""]))
    assert "no kernel ran" in result.stderr


@pytest.mark.parametrize("ending", ["pass", "os.abort()", "os._exit(0)"])
def test_a_fault_is_reported_however_the_program_ends(emulate, ending):
    result = emulate(f"print(copy(to, source, 3), flush=True); {ending}")
    assert (result.returncode, result.stdout) == (1, "700\n")
    assert "just past the end of memory from cuMemAlloc\n  at: copy.cu:7, in copy" in result.stderr


def test_one_fault_in_several_processes_is_reported_once(emulate):
    result = emulate("""
        for _ in range(2):
            if os.fork() == 0:
                copy(to, source, 3)
                os._exit(0)
            os.wait()
        """)
    assert (result.returncode, sites_of(result.seen["faults"])) == (1, [("out_of_bounds", 7)])


def test_a_rejected_launch_hides_no_later_fault(emulate):
    result = emulate("copy(to, source, 0); copy(floats(1), source, 2)")
    assert sites_of(result.seen["faults"]) == [("invalid_launch", None), ("out_of_bounds", 8)]


def test_freed_memory_is_out_of_bounds(emulate):
    result = emulate("cuda.cuMemFree_v2(source); floats(2, [3, 4]); copy(to, source, 1)")
    assert sites_of(result.seen["faults"]) == [("out_of_bounds", 7)]


def test_uninitialised_data_is_a_fault_once_the_host_reads_it(emulate):
    script = "copy(to, floats(2, [1]), 2); read(to, {})"
    assert emulate(script.format(1)).returncode == 0
    result = emulate(script.format(2))
    assert (result.returncode, sites_of(result.seen["faults"])) == (1, [("uninitialised", 7)])


def test_what_is_unsupported_is_named_and_is_no_fault(emulate):
    result = emulate("cuda.cuGraphCreate(byref(c_void_p()), 0)")
    assert (result.returncode, result.seen["faults"]) == (3, [])
    assert "the driver call cuGraphCreate" in result.stderr


def test_a_command_that_is_not_there_is_bad_usage(kernfuzz):
    result = kernfuzz("emulate", "--", "./no-such-program")
    assert result.returncode == 2
    assert "./no-such-program" in result.stderr


def test_a_signal_is_passed_on(tmp_path):
    command = [PROGRAM, "emulate", "--", "sh", "-c", "echo ready; exec sleep 100"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait() == 128 + signal.SIGTERM


def test_the_programs_own_sitecustomize_still_runs(kernfuzz, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("print('mine')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    result = kernfuzz(
        "emulate", "--", sys.executable, "-c", "import sys; print('numpy' in sys.modules)"
    )
    assert result.stdout == "mine\nFalse\n"


@needs_nvcc
@pytest.mark.parametrize(("runtime", "code"), [("shared", 0), ("static", 3)])
def test_a_program_needs_the_shared_runtime(kernfuzz, tmp_path, runtime, code):
    source = """
        __global__ void set(int* value) { *value = 5; }
        int main() {
          int* value = nullptr;
          if (cudaMallocManaged(&value, 4) != cudaSuccess) return 8;
          set<<<1, 1>>>(value);
          cudaDeviceSynchronize();
          const int wrong = *value - 5;
          return wrong + cudaDeviceReset();
        }
        """
    (tmp_path / "set.cu").write_text(textwrap.dedent(source))
    flags = ["-arch=sm_80", "--no-compress", "-cudart", runtime]
    subprocess.run(["nvcc", *flags, "set.cu", "-o", "set"], cwd=tmp_path, check=True)
    result = kernfuzz("emulate", "--", "./set")
    assert result.returncode == code, result.stderr
    assert ("-cudart shared" in result.stderr) == (runtime == "static")
