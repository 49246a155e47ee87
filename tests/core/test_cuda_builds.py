"""CUDA source, from `new` to `verify`, and the builds that cannot be emulated."""

import os
import shlex

import pytest
from conftest import OPS, ROOT, needs_nvcc
from cuda_support import EMULATED, build_plugin, lines_with, only_finding
from python_support import run

SOFTMAX = ROOT / "examples/softmax.cu"
FEW = ["--cases=30", "--seed=1", "--jobs=1", *EMULATED]

ADAPTER = """
#include <kernfuzz/target.hpp>
void rmsnorm(float* out, const float* x, int rows, float eps);
KERNFUZZ_TARGET("mine", R"({"op": "rms_norm", "dtypes": ["fp32"],
                            "sizes": {"width": 1, "rows": {"max": 4}}})", call) {
  rmsnorm(call.output("out"), call.input("x"), call.input("x").size(0), call.number("eps"));
}
"""

KERNEL = """#include "tuning.h"
static_assert(__cplusplus < 202000, "the user's -std wins");
__global__ void norm(float* out, const float* x, float eps) {
  const float value = x[threadIdx.x + SLIP];
  out[threadIdx.x] = value * rsqrtf(value * value + eps);
}
void rmsnorm(float* out, const float* x, int rows, float eps) { norm<<<1, rows>>>(out, x, eps); }
"""

# Without the C++ wrapper, which doubles nvcc's time.
BARE = """
#include <kernfuzz/abi.h>
__global__ void nothing() {}
static int run(const kernfuzz_call*, void*) { return nothing<<<1, 1>>>(), KERNFUZZ_OK; }
static kernfuzz_target it{sizeof it, "bare", R"({"op": "softmax", "dtypes": ["fp32"]})", run};
const kernfuzz_target* kernfuzz_get_target(size_t index) { return index == 0 ? &it : nullptr; }
"""


@needs_nvcc
def test_the_new_adapters_pass(kernfuzz, tmp_path):
    ops = [*OPS, "fused_add_rms_norm"]
    for op in ops:
        assert kernfuzz("new", op, "--lang", "cuda", "--out", f"{op}.cu").returncode == 0
    # In one file, since headers are most of nvcc's time. A target's name comes from its line.
    parts = [
        f"#define warp_sum {op}_sum\n#line {1000 * i + 1}\n{(tmp_path / f'{op}.cu').read_text()}"
        for i, op in enumerate(ops)
    ]
    (tmp_path / "all.cu").write_text("#undef warp_sum\n".join(parts))
    result = kernfuzz("fuzz", "all.cu", *FEW)
    assert result.returncode == 0, result.stdout + result.stderr
    assert [target["device"] for target in result.report["targets"]] == ["emulated"] * len(ops)


def test_new_takes_the_language_from_the_name_or_wants_them_to_agree(kernfuzz, tmp_path):
    assert kernfuzz("new", "softmax", "--out", "mine.cu").returncode == 0
    assert (tmp_path / "mine.cu").read_text() == SOFTMAX.read_text()
    result = kernfuzz("new", "softmax", "--lang", "cuda", "--out", "mine.cpp")
    assert (result.returncode, "ends in .cu" in result.stderr) == (2, True)


def test_without_nvcc_it_says_what_to_install(kernfuzz, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in ["NVCC", "CUDA_HOME", "CUDA_PATH"]:
        monkeypatch.delenv(name, raising=False)
    result = kernfuzz("fuzz", SOFTMAX)
    assert (result.returncode, "needs nvcc" in result.stderr) == (3, True)


def test_a_name_that_the_shell_of_nvcc_would_expand_is_rejected(kernfuzz, tmp_path):
    (tmp_path / "$HOME.cu").write_text("")
    result = kernfuzz("fuzz", "$HOME.cu")
    assert (result.returncode, "nvcc cannot take a path" in result.stderr) == (2, True)


@needs_nvcc
@pytest.mark.nightly
def test_a_kernel_is_cached_placed_and_verified_across_revisions(kernfuzz, tmp_path):
    (tmp_path / "an adapter.cpp").write_text(ADAPTER)
    (tmp_path / "my kernel.cu").write_text(KERNEL)
    (tmp_path / "tuning.h").write_text("#define SLIP 1\n")
    target = ["an adapter.cpp", "--source", "my kernel.cu", "--cxxflags=-std=c++17 -O1"]
    first = kernfuzz("fuzz", *target, *FEW)
    finding = only_finding(first)
    assert (finding["site"]["file"], finding["output"]) == ("my kernel.cu", "x")
    assert [finding["site"]["line"]] == lines_with(tmp_path / "my kernel.cu", "SLIP")
    line = next(line for line in first.stdout.splitlines() if "replay:" in line)
    replay = kernfuzz(*shlex.split(line)[2:])
    assert (replay.returncode, replay.stderr) == (1, "")

    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in [["init", "-q"], ["add", "*.cpp", "*.cu", "*.h"], ["commit", "-qm", "Add"]]:
        run("git", *identity, *words, cwd=tmp_path, env=os.environ | {"GIT_CONFIG_GLOBAL": ""})
    (tmp_path / "tuning.h").write_text("#define SLIP 0\n")
    fixed = kernfuzz("verify", *target, "--fixes", finding["case"], "--shape=4x1", *FEW)
    assert fixed.returncode == 0, fixed.stdout + fixed.stderr
    assert (len(fixed.report["fixed"]), fixed.report["speed"]) == (1, [])

    same = ["verify", *target, "--before-device=emulated", "--shape=4x1", *FEW]
    (work,) = kernfuzz(*same).report["emulated_work"]
    assert (work["after"]["launches"], work["after"]["global_accesses"]) == (1, 2)
    assert kernfuzz(*same, "--max-slowdown=5%").returncode == 3


@needs_nvcc
@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["-arch=sm_80"], "-cudart shared"),
        (["-cudart=shared", "-gencode=arch=compute_80,code=sm_80"], "-arch=sm_80"),
    ],
)
def test_a_build_that_cannot_be_emulated_names_the_flag(kernfuzz, tmp_path, flags, advice):
    (tmp_path / "bare.cu").write_text(BARE)
    plugin = build_plugin(tmp_path / "bare.cu", tmp_path / "bare.so", *flags)
    result = kernfuzz("fuzz", plugin, *FEW)
    assert (result.returncode, advice in result.stderr) == (3, True), result.stderr
    result = kernfuzz("fuzz", plugin, "--device=cpu")
    assert (result.returncode, "--device gpu or emulated" in result.stderr) == (3, True)
