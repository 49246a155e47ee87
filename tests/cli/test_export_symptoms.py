"""An exported test covers every symptom of its finding, so half a fix does not pass it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import BUILD, PROGRAM, TOY
from exported import CXX, build_gtests, export, gtest_passes, python_passes, write_case

# An RMSNorm with a switch for each way to be wrong, which FAULTS turns on.
SOURCE = """
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <kernfuzz/target.hpp>
static bool has(const char* fault) { return std::strstr(std::getenv("FAULTS"), fault) != nullptr; }
KERNFUZZ_TARGET("norm", R"({"op": "rms_norm", "dtypes": ["fp32"], "backward": true})", call) {
  const auto input = call.input("x");
  const float* x = input;
  const float* dy = call.input("grad_out");
  float* y = call.output("out");
  float* dx = call.output("grad_x");
  const long n = input.size(1);
  for (long at = 0; at < input.size(0) * n; at += n) {
    double squares = 0, dot = 0;
    for (long i = at; i < at + n; ++i) squares += double(x[i]) * x[i];
    for (long i = at; dy && i < at + n; ++i) dot += double(x[i]) * dy[i];
    const double r = 1 / std::sqrt(squares / n + call.number("eps"));
    for (long i = at; i < at + n; ++i) {
      y[i] = has("nan_out") && x[i] == 0 ? NAN : x[i] * r;
      if (has("swallows") && std::isnan(r)) y[i] = 0;
      if (has("wide") && n > 6) y[i] += 1;
      if (!dx) continue;
      dx[i] = has("nan_grad") ? NAN : r * (dy[i] - (has("no_dot") ? 0 : x[i] * r * r * dot / n));
    }
  }
  if (has("writes_x")) const_cast<float*>(x)[0] = 7;
}
"""
# Beside a NaN in `out`: the fault, and its symptom.
OTHER_HALVES = {
    "nan_grad": ("non_finite", "grad_x"),
    "no_dot": ("mismatch", "grad_x"),
    "swallows": ("nan_propagates", "out"),
    "wide": ("mismatch", "out"),
    "writes_x": ("input_modified", "x"),
}


def saved_case(folder, *also):
    original = {"format": 1, "op": "rms_norm", "dtype": "fp32", "tensors": {"x": {"shape": [3, 9]}}}
    finding = {"target": "norm", "check": "non_finite", "output": "out", "detail": "", "needs": []}
    finding |= {"also": [{"check": check, "output": output} for check, output in also]}
    finding |= {"versions": {}, "original": original}
    x = {"shape": [1, 2], "values": [0, 0]}
    call = {"gradients": []}
    return write_case(folder / "case.json", "rms_norm", {"x": x}, call=call, finding=finding)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    source = tmp_path_factory.mktemp("norm") / "norm.cpp"
    source.write_text(SOURCE)
    flags = ["-std=c++20", "-shared", "-fPIC", f"-I{BUILD}/include"]
    subprocess.run([CXX, *flags, source, "-o", source.with_suffix(".so")], check=True)
    return source.with_suffix(".so")


@pytest.mark.parametrize("other", OTHER_HALVES)
def test_each_half_of_a_fix_fails(library, tmp_path, monkeypatch, other):
    monkeypatch.setenv("FAULTS", f"nan_out {other}")
    export(library, saved_case(tmp_path, OTHER_HALVES[other]), "pytest", tmp_path / "test.py")
    for faults, passes in [("nan_out", False), (other, False), ("", True)]:
        monkeypatch.setenv("FAULTS", faults)
        assert python_passes(tmp_path / "test.py") == passes, faults


def test_a_gtest_covers_all_at_once(library, tmp_path, monkeypatch):
    monkeypatch.setenv("FAULTS", "nan_out no_dot swallows wide")
    case = saved_case(tmp_path, *OTHER_HALVES.values())
    export(library, case, "gtest", tmp_path / "a.cpp")
    sections = {"all": (tmp_path / "a.cpp").read_text()}
    program = build_gtests(tmp_path / "tests", sections, "-std=c++17", f"-I{BUILD}/include", "-ldl")
    for faults in ["nan_out", *OTHER_HALVES, ""]:
        monkeypatch.setenv("FAULTS", faults)
        assert gtest_passes(program, "all") == (faults == ""), faults


@pytest.mark.parametrize("faults", ["", "nan_out nan_grad"])
def test_gradients_are_covered_if_saved_or_failing(library, tmp_path, monkeypatch, faults):
    safetensors = pytest.importorskip("safetensors.numpy")
    monkeypatch.setenv("FAULTS", faults)
    case = saved_case(tmp_path, *([] if faults else [OTHER_HALVES["nan_grad"]]))
    export(library, case, "pytest", tmp_path / "test.py")
    export(library, case, "safetensors", tmp_path / "t.safetensors")
    assert {"grad_out", "expected.grad_x"} <= set(safetensors.load_file(tmp_path / "t.safetensors"))
    monkeypatch.setenv("FAULTS", "nan_grad")
    assert not python_passes(tmp_path / "test.py")


FUNCTION = """
import os
import kernfuzz
import torch

@kernfuzz.target("rms_norm", dtypes=["fp32"])
def norm(x, eps):
    faults = os.environ["FAULTS"]
    y = x * torch.rsqrt((x * x).mean(-1, keepdim=True) + eps)
    if "nan_grad" in faults:
        y = y + 0 * (x * x).sqrt()
    return y + torch.where(x == 0, torch.nan, 0) if "nan_out" in faults else y
"""


# With the second symptom, the test runs `kernfuzz replay`.
@pytest.mark.parametrize("more", [[], [OTHER_HALVES["writes_x"]]], ids=["call", "replay"])
@pytest.mark.nightly
def test_a_python_function_is_tested_backward_too(tmp_path, monkeypatch, more):
    pytest.importorskip("torch")
    (tmp_path / "mine.py").write_text(FUNCTION)
    monkeypatch.setenv("FAULTS", "nan_out nan_grad")
    case = saved_case(tmp_path, OTHER_HALVES["nan_grad"], *more)
    export(tmp_path / "mine.py", case, "pytest", tmp_path / "test.py", "--python", sys.executable)
    monkeypatch.syspath_prepend(BUILD / "lib/kernfuzz/python")
    for faults, passes in [("nan_grad", False), ("", True)]:
        monkeypatch.setenv("FAULTS", faults)
        assert python_passes(tmp_path / "test.py") == passes


@pytest.mark.parametrize("kind", ["pytest", "safetensors"])
def test_a_failed_write_is_an_error(tmp_path, kind):
    command = [PROGRAM, "export", f"{TOY}:correct", saved_case(tmp_path), "--as", kind]
    with Path("/dev/full").open("w") as full:
        ways = [(["--out=/dev/full"], subprocess.DEVNULL), (["--out", os.devnull], full)]
        for options, stdout in ways + [([], full)] * (kind == "pytest"):
            result = subprocess.run(
                command + options, stdout=stdout, stderr=subprocess.PIPE, text=True, check=False
            )
            assert result.returncode == 2
            assert "No space left" in result.stderr


def test_out_replaces_an_earlier_test_but_no_input(kernfuzz, tmp_path):
    np = pytest.importorskip("numpy")
    safetensors = pytest.importorskip("safetensors.numpy")
    safetensors.save_file({"x": np.ones((1, 2), np.float32)}, tmp_path / "x.safetensors")
    x = {"shape": [1, 2], "file": "x.safetensors", "name": "x"}
    case = write_case(tmp_path / "case.json", "rms_norm", {"x": x})
    (tmp_path / "norm.h").write_text("#pragma once\n")
    for kind, out, code in [
        ("safetensors", "x.safetensors", 2),
        ("gtest", "norm.h", 2),
        ("pytest", "again.py", 0),
        ("pytest", "again.py", 0),
    ]:
        result = kernfuzz("export", f"{TOY}:correct", case, "--as", kind, "--out", out)
        assert result.returncode == code, result.stderr
        assert code == 0 or "name another file" in result.stderr
