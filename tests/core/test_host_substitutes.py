"""Reports say what was computed on the host, and no target passes on that alone."""

import shutil
from pathlib import Path

import pytest
from conftest import needs_nvcc
from cuda_support import EMULATED, build_plugin, only_finding
from python_support import fuzz, write_case

pytestmark = needs_nvcc
# A softmax over one element is 1, which a product of two ones gives as well as a kernel does.
SOURCE = """
#include <cublas_v2.h>
#include <kernfuzz/target.hpp>
#include <vector>

__global__ void finish(float* out, const float* x, float gain) {
  out[threadIdx.x] = isnan(x[threadIdx.x]) ? NAN : out[threadIdx.x] * gain;
}

int multiply(const kernfuzz::KernelCall& call, int extra_rows = 0) {
  const int rows = call.input("x").size(0);
  const std::vector<float> ones(rows + extra_rows, 1);
  const float zero = 0;
  float* a;
  cublasHandle_t handle;
  cudaMalloc(&a, 4 * ones.size());
  cublasCreate(&handle);
  cublasSetVector(ones.size(), 4, ones.data(), 1, a, 1);
  const int m = ones.size();
  cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, m, 1, 1, ones.data(), a, m, a, 1, &zero,
              call.output("out"), m);
  cublasDestroy(handle);
  cudaFree(a);
  return rows;
}

void both(const kernfuzz::KernelCall& call, int most_rows = 99, float gain = 1) {
  const int rows = multiply(call);
  if (rows <= most_rows) finish<<<1, rows>>>(call.output("out"), call.input("x"), gain);
}

constexpr const char* kOp = R"({"op": "softmax", "dtypes": ["fp32"],
    "sizes": {"rows": {"max": 8}, "width": 1}})";
KERNFUZZ_TARGET("both", kOp, call) { both(call); }
KERNFUZZ_TARGET("tall_on_host", kOp, call) { both(call, 6); }
KERNFUZZ_TARGET("overruns", kOp, call) { multiply(call, 1); }
KERNFUZZ_TARGET("throws", kOp, call) {
  multiply(call);
  throw std::runtime_error("no luck");
}
KERNFUZZ_TARGET("refuses_tall", kOp, call) {
  if (multiply(call) > 6) throw kernfuzz::Refusal("too tall");
  both(call);
}
KERNFUZZ_TARGET("short_on_host", kOp, call) { both(call, call.input("x").size(0) < 3 ? 0 : 99, 2); }
"""
REASON = "it launched no kernel, and the host computed cublasSgemm in place of a GPU"


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    toolkit = Path(shutil.which("nvcc")).resolve().parents[1]
    library = next(toolkit.glob("lib*/libcublas.so"), None)
    if library is None:
        pytest.skip(f"no libcublas in {toolkit}")
    folder = tmp_path_factory.mktemp("cuda")
    (folder / "main.cu").write_text(SOURCE)
    flags = ["-std=c++17", "-cudart=shared", "-arch=sm_80", f"-Xlinker=-rpath={library.parent}"]
    return build_plugin(folder / "main.cu", folder / "blas.so", *flags, "-lcublas")


def test_every_report_says_what_ran_where(kernfuzz, plugin, tmp_path):
    result = fuzz(kernfuzz, f"{plugin}:both", *EMULATED, "--markdown=r.md", "--html=r.html")
    assert result.returncode == 0, result.stdout + result.stderr
    (target,) = result.report["targets"]
    assert (target["kernels_emulated"], target["on_host"]) == (1, ["cublasSgemm"])
    for text in (result.stdout, *((tmp_path / name).read_text() for name in ("r.md", "r.html"))):
        assert "ran 1 kernel emulated; on the host: cublasSgemm" in text


def assert_left_out(result):
    assert result.returncode == 3, result.stdout + result.stderr
    assert result.report["findings"] == []
    assert any(REASON in reason for reason in result.report["untested"])
    assert REASON in result.stdout


def test_a_few_cases_on_the_host_alone_make_a_run_incomplete(kernfuzz, plugin, tmp_path):
    target = f"{plugin}:tall_on_host"
    result = fuzz(kernfuzz, target, *EMULATED)
    assert_left_out(result)
    (tally,) = result.report["targets"]
    assert tally["judged"] > tally["substituted"] >= tally["refused"] > 0
    assert tally["cases"] == 50
    cases = [write_case(tmp_path, name=f"{rows}.json", x=[rows, 1]) for rows in (7, 2)]
    assert_left_out(kernfuzz("replay", target, *cases, *EMULATED))
    assert kernfuzz("replay", target, cases[1], *EMULATED).returncode == 0


@pytest.mark.parametrize(("old", "new"), [("both", "tall_on_host"), ("tall_on_host", "both")])
def test_verify_neither_accepts_nor_rejects_on_a_substitute(kernfuzz, plugin, old, new):
    sides = ("--before", f"{plugin}:{old}", "--after", f"{plugin}:{new}")
    result = kernfuzz("verify", *sides, *EMULATED, "--cases=40", "--seed=1", "--jobs=1")
    assert_left_out(result)
    assert result.stdout.count("on the host: cublasSgemm") == 2
    assert result.report["before_on_host"] == result.report["targets"][0]["on_host"]


def test_an_error_on_the_host_alone_is_no_finding(kernfuzz, plugin):
    result = fuzz(kernfuzz, f"{plugin}:throws", *EMULATED, cases=3)
    assert_left_out(result)
    assert "no luck" in result.stdout


def test_a_refusal_after_work_on_the_host_is_an_ordinary_one(kernfuzz, plugin):
    result = fuzz(kernfuzz, f"{plugin}:refuses_tall", *EMULATED)
    assert result.returncode == 0, result.stdout
    assert set(result.report["targets"][0]["refusals"]) == {"too tall"}


def test_shrinking_stops_short_of_the_cases_that_the_host_computes(kernfuzz, plugin, tmp_path):
    finding = only_finding(fuzz(kernfuzz, f"{plugin}:short_on_host", *EMULATED))
    assert kernfuzz("replay", f"{plugin}:short_on_host", finding["case"]).returncode == 1


def test_a_bad_operand_of_cublas_is_a_finding(kernfuzz, plugin):
    finding = only_finding(fuzz(kernfuzz, f"{plugin}:overruns", *EMULATED, cases=3))
    assert finding["check"] == "out_of_bounds"
    assert "cublasSgemm wrote 1 element past the end of out" in finding["detail"]
