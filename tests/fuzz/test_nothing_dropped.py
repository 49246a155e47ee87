"""Whatever a run sees go wrong is in its verdict, even once."""

import json

import pytest
from conftest import BUILD, needs_nvcc

GATE = BUILD / "tests/gate.so"
ONE_JOB = ("--jobs", 1, "--seed", 1)


@pytest.fixture
def verify(kernfuzz, monkeypatch):
    def run(old, new, *options, cases=300):
        monkeypatch.setenv("GATE_OLD", old)
        monkeypatch.setenv("GATE_NEW", new)
        sides = ("--before", f"{GATE}:old", "--after", f"{GATE}:new")
        return kernfuzz("verify", *sides, "--cases", cases, "--no-speed", *ONE_JOB, *options)

    return run


@pytest.mark.parametrize("fault", ["nan_once", "wrong_once", "crash_once", "hang_once"])
@pytest.mark.parametrize("call", [2, 5, 9])  # the case's own call, and those of its properties
def test_one_failure_of_the_patched_kernel_rejects_it(verify, tmp_path, fault, call):
    result = verify("", f"{fault}={call}", "--timeout", "0.3s", cases=20)
    assert result.returncode == 1, result.stdout
    assert [finding["flaky"] for finding in result.report["findings"]] == [True]


def test_one_failure_of_the_old_kernel_does_not(verify):
    assert verify("nan_once=2", "", cases=20).returncode == 0


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("last=1.01", "all=-1000"),
        ("last=1.01", "last=1.02"),
        ("last=1.01", "all=1.01"),
        ("last=1.01", "last=1.01 gross_at=16"),
        ("last=1.01", "last=1.01 wrong_once=2"),
        ("weight_nan", "weight_nan weight_wrong"),
        ("last=1.01", "last=1.01 swallows_nan"),
    ],
)
def test_a_shared_fault_may_not_grow_or_cover_for_another(verify, old, new):
    result = verify(old, new)
    assert result.returncode == 1, result.stdout


@pytest.mark.parametrize("new", ["last=1.01", "last=1.005", "odd=1.01"])
def test_a_shared_fault_may_stay_or_shrink(verify, new):
    result = verify("last=1.01", new)
    assert (result.returncode, len(result.report["shared"])) == (0, 1), result.stdout


def test_a_hang_that_does_not_repeat_fails_a_fuzzing_run(kernfuzz, monkeypatch):
    monkeypatch.setenv("GATE_NEW", "hang_once=2")
    result = kernfuzz("fuzz", f"{GATE}:new", "--cases", 20, "--timeout", "0.3s", *ONE_JOB)
    assert result.returncode == 1
    assert [(f["check"], f["flaky"]) for f in result.report["findings"]] == [("timeout", True)]


def test_a_hang_in_the_rerun_of_a_property_is_a_hang(kernfuzz, monkeypatch, tmp_path):
    monkeypatch.setenv("GATE_NEW", "hang_on_nan")
    case = {"format": 1, "op": "rms_norm", "dtype": "fp32", "tensors": {"x": {"shape": [1, 4]}}}
    (tmp_path / "case.json").write_text(json.dumps(case))
    result = kernfuzz("replay", f"{GATE}:new", "case.json", "--timeout", "0.3s")
    assert [finding["check"] for finding in result.report["findings"]] == ["timeout"]
    assert "nan_propagates" in result.stdout


@pytest.mark.nightly
def test_a_slow_kernel_is_not_called_again_and_again_once_time_is_up(
    kernfuzz, monkeypatch, tmp_path
):
    # No call has that number, so it only counts them. Shrinking this fault takes some hundred.
    monkeypatch.setenv("GATE_NEW", "seconds=0.5 all=2 nan_once=1e6")
    result = kernfuzz("fuzz", f"{GATE}:new", "--time", "1s", "--size", "width=64-99", *ONE_JOB)
    assert result.returncode == 1
    assert (tmp_path / "calls-GATE_NEW").stat().st_size <= 30


SPECIAL_WIDTH = """
#include <cmath>
#include <kernfuzz/target.hpp>

KERNFUZZ_TARGET("norm", R"({"op": "rms_norm", "dtypes": ["fp32"]})", call) {
  const float* x = call.input("x");
  float* out = call.output("out");
  const long width = call.input("x").size(1);
  for (long first = 0; first < call.input("x").size(0) * width; first += width) {
    double squares = 0;
    for (long i = first; i < first + width; ++i) squares += double(x[i]) * x[i];
    for (long i = first; i < first + width; ++i)
      out[i] = x[i] / std::sqrt(squares / width + call.number("eps"));
  }
  PATCH
}
"""


@pytest.mark.nightly
def test_coverage_leads_verify_to_a_branch_that_random_cases_miss(kernfuzz, tmp_path):
    (tmp_path / "old.cpp").write_text(SPECIAL_WIDTH.replace("PATCH", ""))
    (tmp_path / "new.cpp").write_text(
        SPECIAL_WIDTH.replace("PATCH", "if (width == 1187) *out = NAN;")
    )
    assert kernfuzz("fuzz", "new.cpp", "--cases", 400, *ONE_JOB).returncode == 0
    sides = ("--before", "old.cpp", "--after", "new.cpp", "--no-speed", "--cases", 200, "--seed", 1)
    one, two = (kernfuzz("verify", *sides, "--jobs", jobs).report for jobs in (1, 2))
    assert [finding["needs"] for finding in one["findings"]] == [["width>=1187"]]
    assert (one["guided"], one["changes"]) == (two["guided"], two["changes"])


RACING = """
#include <kernfuzz/target.hpp>

__global__ void NAME(const float* x, float* y, int n, float eps) {
  __shared__ float first;
  if (threadIdx.x % 32 == 0) first = threadIdx.x + 1;
  __syncthreads();
  double squares = 0;
  for (int i = 0; i < n; ++i) squares += double(x[blockIdx.x * n + i]) * x[blockIdx.x * n + i];
  for (int i = blockIdx.x * n + threadIdx.x; i < (blockIdx.x + 1) * n; i += 64)
    y[i] = x[i] / sqrt(squares / n + eps) * (first > 0 ? GAIN : 0);
}

KERNFUZZ_TARGET("norm", R"({"op": "rms_norm", "dtypes": ["fp32"],
    "sizes": {"rows": {"max": 4}, "width": {"max": 32}}})", call) {
  auto x = call.input("x");
  NAME<<<x.size(0), 64>>>(x, call.output("out"), x.size(1), call.number("eps"));
}
"""


@needs_nvcc
@pytest.mark.nightly
def test_a_shared_race_survives_a_new_name_and_hides_no_wrong_output(kernfuzz, tmp_path):
    for file, name, gain in [("old", "norm", "1"), ("renamed", "rms", "1"), ("wrong", "norm", "2")]:
        (tmp_path / f"{file}.cu").write_text(RACING.replace("NAME", name).replace("GAIN", gain))
    renamed, wrong = (
        kernfuzz(
            "verify", "--before", "old.cu", "--after", file, "--no-speed", "--cases", 16, *ONE_JOB
        )
        for file in ("renamed.cu", "wrong.cu")
    )
    assert (renamed.returncode, wrong.returncode) == (0, 1), renamed.stdout
    assert [finding["check"] for finding in wrong.report["shared"]] == ["race"]
    assert [finding["check"] for finding in wrong.report["findings"]] == ["mismatch"]
