"""The test of a row that disagrees with itself passes any kernel whose row agrees."""

import subprocess

import pytest
from conftest import BUILD
from exported import CXX, build_gtests, export, gtest_passes, python_passes, write_case

# A LayerNorm whose mean is off by SHIFT, and in column 2 by SLIP more.
SOURCE = """
#include <cmath>
#include <cstdlib>
#include <kernfuzz/target.hpp>
KERNFUZZ_TARGET("norm", R"({"op": "layer_norm", "dtypes": ["fp32"],
                            "precision": {"lanes": 1}})", call) {
  const float* x = call.input("x");
  const long n = call.input("x").size(1);
  double mean = std::atof(std::getenv("SHIFT")), squares = 0;
  for (long i = 0; i < n; ++i) mean += double(x[i]) / n;
  for (long i = 0; i < n; ++i) squares += (x[i] - mean) * (x[i] - mean);
  const double rstd = 1 / std::sqrt(squares / n + call.number("eps"));
  float* out = call.output("out");
  for (long i = 0; i < n; ++i) out[i] = (x[i] - mean) * rstd;
  out[2] -= std::atof(std::getenv("SLIP")) * rstd;
}
"""


@pytest.mark.parametrize("kind", ["pytest", "gtest"])
def test_it_holds_for_any_mean(kind, tmp_path, monkeypatch):
    source, library = tmp_path / "norm.cpp", tmp_path / "norm.so"
    source.write_text(SOURCE)
    flags = ["-std=c++20", "-shared", "-fPIC", f"-I{BUILD}/include"]
    subprocess.run([CXX, *flags, source, "-o", library], check=True)
    x = {"shape": [1, 256], "values": [1024.25] + [1024] * 255}
    case = write_case(tmp_path / "case.json", "layer_norm", {"x": x})
    monkeypatch.setenv("SHIFT", "0")
    monkeypatch.setenv("SLIP", "0.01")
    test = tmp_path / ("test_row.py" if kind == "pytest" else "row_test.cpp")
    export(library, case, kind, test)
    assert "weighted_sum(" in test.read_text()
    if kind == "gtest":
        program = build_gtests(tmp_path / "row", {"row": test.read_text()}, *flags[::3], "-ldl")

    def passes():
        return python_passes(test) if kind == "pytest" else gtest_passes(program, "row")

    assert not passes()
    monkeypatch.setenv("SLIP", "0")
    for shift in ("0", "0.012", "-0.012"):
        monkeypatch.setenv("SHIFT", shift)
        assert passes()
