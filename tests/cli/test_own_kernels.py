import shlex

import pytest
from conftest import OPS

ADAPTER = """
#include <kernfuzz/target.hpp>
extern "C" void rmsnorm(float*, const float*, const float*, int, int, float);
KERNFUZZ_TARGET("mine", R"({"op": "rms_norm", "dtypes": ["fp32"], "requires": ["weight"],
                            "sizes": {"width": 5120}, "precision": {"lanes": 1}})", call) {
  const auto x = call.input("x");
  rmsnorm(call.output("out"), x, call.input("weight"), x.size(0), x.size(1), call.number("eps"));
}
"""

KERNEL = """
#include <math.h>
#include "tuning.h"
void rmsnorm(float* out, const float* x, const float* w, int rows, int width, float eps) {
  for (int r = 0; r < rows; ++r, x += WIDTH, out += WIDTH) {
    float sum = 0;
    for (int i = 0; i < WIDTH; ++i) sum += x[i] * x[i];
    for (int i = 0; i < WIDTH; ++i) out[i] = x[i] * w[i] / sqrtf(sum / width + EPS);
  }
}
"""


@pytest.mark.parametrize("op", [*OPS, "fused_add_rms_norm"])
def test_a_new_adapter_passes(kernfuzz, op):
    assert kernfuzz("new", op, "--lang", "cpp", "--out", "mine.cpp").returncode == 0
    result = kernfuzz("fuzz", "mine.cpp", "--cases", 400, "--seed", 1)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("packed_attention", "no C++ adapter of that name, but --lang python has one. There are: "),
        ("../examples/softmax", "no C++ adapter of that name. There are: attention, fused_add_"),
    ],
)
def test_new_says_which_examples_a_language_has(kernfuzz, tmp_path, name, said):
    result = kernfuzz("new", name, "--out", "mine.cpp")
    assert (result.returncode, said in result.stderr) == (2, True), result.stderr
    assert not (tmp_path / "mine.cpp").exists()


def test_new_does_not_overwrite(kernfuzz, tmp_path):
    (tmp_path / "mine.cpp").write_text("precious")
    assert kernfuzz("new", "softmax", "--out", "mine.cpp").returncode == 2
    assert (tmp_path / "mine.cpp").read_text() == "precious"


def test_a_source_target_is_cached_and_rebuilt_when_a_header_changes(kernfuzz, tmp_path):
    (tmp_path / "my $headers").mkdir()
    header = tmp_path / "my $headers/tuning.h"
    header.write_text("#define EPS eps\n")
    (tmp_path / "an adapter.cpp").write_text(ADAPTER)
    (tmp_path / "kernel.c").write_text(KERNEL)
    command = ["fuzz", "--source", "kernel.c", "an adapter.cpp", "--cases", 40, "--seed", 1]
    command += ["--cxxflags", "-I'my $headers' -DWIDTH=5120"]

    first = kernfuzz(*command)
    assert (first.returncode, "compiling" in first.stderr) == (0, True), first.stderr
    again = kernfuzz(*command)
    assert (again.returncode, again.stderr) == (0, "")

    header.write_text("#define EPS 1\n")
    changed = kernfuzz(*command)
    assert changed.returncode == 1
    line = next(line for line in changed.stdout.splitlines() if "replay:" in line)
    replay = kernfuzz(*shlex.split(line)[2:])
    assert (replay.returncode, replay.stderr) == (1, "")


def test_compiler_errors_are_shown_as_they_are(kernfuzz, tmp_path):
    (tmp_path / "broken.cpp").write_text("int f() {\n  return oops;\n}\n")
    result = kernfuzz("fuzz", "broken.cpp")
    assert result.returncode == 3
    assert "broken.cpp:2:10: error" in result.stderr


def test_a_kernel_that_was_not_linked_in_is_named(kernfuzz, tmp_path):
    (tmp_path / "adapter.cpp").write_text(ADAPTER)
    result = kernfuzz("fuzz", "adapter.cpp")
    assert result.returncode == 3
    assert "undefined symbol: rmsnorm" in result.stderr
