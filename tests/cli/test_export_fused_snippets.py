"""Snippets with several outputs and upstream gradients, and with outputs written in place."""

import sys

import pytest
from conftest import BUILD
from exported import build_gtests, export, gtest_passes, python_passes, write_case

pytest.importorskip("torch")

# The kernels write nothing, so a test asserts every result. Each target has another snippet.
PLUGIN = r"""
#include <kernfuzz/target.hpp>

bool add(const char* name, bool in_place, std::initializer_list<const char*> list) {
  const std::string declaration = std::string(R"({"op": "rms_norm", "dtypes": ["fp32"],
      "requires": ["residual", "weight"], "takes": ["strides", "some_gradients", "inference"],
      "backward": true, "outputs": ["residual_out", "rstd"])") +
      (in_place ? R"(, "in_place": {"out": "x", "residual_out": "residual"}})" : "}");
  const std::deque<std::string> statements(list.begin(), list.end());
  return kernfuzz::add_target(name, declaration, [](auto&) {}, [=](auto&, auto& code) {
    for (const std::string& text : statements) {
      const bool defines = text.find(" = ") != std::string::npos;
      code.add("statement", code.python() ? text : (defines ? "auto " : "") + text + ";");
    }
  });
}

const char* const kRstd = "$rstd = ($sum.square().mean(1) + 1e-5).rsqrt()";
const char* const kNorm = "$y = $sum * $rstd.unsqueeze(1) * $weight";
const bool added =
    add("apart", false, {"$sum = $x + $residual", kRstd, kNorm, "$out = $y",
                         "$residual_out = $sum"}) &&
    add("detached", false, {"$sum = $x + $residual", kRstd, kNorm, "$out = $y",
                            "$residual_out = $sum.detach()"}) &&
    add("in_place", true, {"$sum = $residual.add_($x)", kRstd, kNorm, "$x.copy_($y)"}) &&
    add("not_in_place", true, {"$sum = $residual.add_($x)", kRstd, kNorm, "$out = $y"});
"""

TENSORS = {
    "x": {"shape": [2, 3], "strides": [4, 1]},
    "residual": {"shape": [2, 3]},
    "weight": {"shape": [3]},
    "grad_residual_out": {"shape": [2, 3]},
}
# By name: the target, how it is called, and whether its snippet is right.
TESTS = {
    "apart": ("apart", {}, True),
    "only_weight": ("apart", {"gradients": ["weight"]}, True),
    "detached": ("detached", {}, False),
    "in_place": ("in_place", {}, True),
    "inference": ("in_place", {"inference": True}, True),
    "not_in_place": ("not_in_place", {}, False),
}


def exported(folder, name, kind):
    target, call, _ = TESTS[name]
    (folder / "plugin.cpp").write_text(PLUGIN)
    case = write_case(folder / "case.json", "rms_norm", TENSORS, call=call)
    path = folder / f"{name}.{'py' if kind == 'pytest' else 'cpp'}"
    export(f"{folder}/plugin.cpp:{target}", case, kind, path)
    assert "kernfuzz_get_target" not in path.read_text()
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fused")


@pytest.mark.parametrize("name", TESTS)
def test_a_pytest_passes_only_with_a_right_snippet(folder, name):
    assert python_passes(exported(folder, name, "pytest")) == TESTS[name][2]


@pytest.mark.nightly
@pytest.mark.skipif(not (BUILD / "lib/kernfuzz/torch.so").exists(), reason="it needs LibTorch")
def test_a_gtest_passes_only_with_a_right_snippet(folder):
    # The part of LibTorch that they use compiles in less time than the whole.
    whole, part = "<torch/torch.h>", "<torch/autograd.h>\n#include <torch/types.h>"
    part += "\n#include <torch/utils.h>"
    files = {name: exported(folder, name, "gtest").read_text() for name in TESTS}
    sections = {name: text.replace(whole, part) for name, text in files.items()}
    include = f"{sys.prefix}/include"
    flags = ["-std=c++20", "-isystem", include, "-isystem", f"{include}/torch/csrc/api/include"]
    program = build_gtests(folder / "exported", sections, *flags, "-ltorch_cpu", "-lc10")
    for name, (_, _, is_right) in TESTS.items():
        assert gtest_passes(program, name) == is_right, name
