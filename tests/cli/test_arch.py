"""`--arch`, and targets that declare their architectures."""

import json
import sys

import pytest
from conftest import needs_nvcc
from cuda_support import only_finding

# The softmax of one number, which is wrong only where it was compiled for sm_90a.
SOURCE = r"""
#include <kernfuzz/target.hpp>

__global__ void soften(float* out, const float* x) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  *out = 2 * expf(*x - *x);
#else
  *out = *x == -INFINITY ? 0 : expf(*x - *x);
#endif
}

bool add(const char* name, const std::string& more) {
  return kernfuzz::add_target(
      name,
      R"({"op": "softmax", "dtypes": ["fp32"], "sizes": {"rows": 1, "width": 1})" + more + "}",
      [](const kernfuzz::KernelCall& call) {
        soften<<<1, 1>>>(call.output("out"), call.input("x"));
      });
}

bool added = add("any", "") && add("hopper", R"(, "architectures": ["sm_90", "sm_100"])") &&
             add("misspelt", R"(, "architectures": ["hopper"])");
"""
ASK = """
import ctypes
name = ctypes.create_string_buffer(64)
ctypes.CDLL("libcuda.so.1").cuInit(0)
ctypes.CDLL("libcuda.so.1").cuDeviceGetName(name, 64, 0)
print(name.value.decode())
"""


@needs_nvcc
@pytest.mark.nightly
def test_a_source_is_built_for_the_gpu_that_is_named_or_declared(kernfuzz, tmp_path):
    (tmp_path / "soften.cu").write_text(SOURCE)

    def fuzz(name, *more):
        options = ["--cases", 5, "--seed", 1, "--device", "emulated"]
        return kernfuzz("fuzz", f"soften.cu:{name}", *options, *more)

    assert "on the emulator (sm_80): 0 findings" in fuzz("any").stdout
    for result in (fuzz("any", "--arch", "sm_90"), fuzz("hopper")):
        finding = only_finding(result)
        assert (finding["check"], finding["arch"]) == ("mismatch", "sm_90")
        assert "--device emulated --arch sm_90" in result.stdout
        versions = json.loads((tmp_path / finding["case"]).read_text())["finding"]["versions"]
        assert (versions["device_name"], versions["device_arch"]) == ("emulated H100", "sm_90")
    absent = fuzz("hopper", "--arch", "sm_80")
    assert absent.returncode == 3
    assert "it needs sm_90 or sm_100, and the emulated GPU is sm_80" in absent.stderr
    assert '"hopper" is not an architecture' in fuzz("misspelt").stderr


@pytest.mark.parametrize(
    ("options", "wanted"),
    [(["--arch", "sm_75"], "sm_100"), (["--arch", "sm_90", "--device", "cpu"], "--device cpu")],
)
def test_an_architecture_that_cannot_be_emulated_is_rejected(kernfuzz, options, wanted):
    result = kernfuzz("targets", "cpu.*", *options)
    assert (result.returncode, wanted in result.stderr) == (2, True)


@pytest.mark.parametrize(("options", "name"), [([], "A100"), (["--arch", "sm_89"], "L40S")])
def test_a_command_is_given_that_gpu(kernfuzz, options, name):
    result = kernfuzz("emulate", *options, "--", sys.executable, "-c", ASK)
    assert (result.returncode, result.stdout) == (0, f"emulated {name}\n")
