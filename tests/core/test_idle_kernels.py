"""Kernels that no case launched are listed, and their lines count as never reached."""

import pytest
from conftest import needs_nvcc
from cuda_support import EMULATED, build_plugin, lines_with
from python_support import write_case

pytestmark = needs_nvcc
MAIN = """
#include <kernfuzz/target.hpp>
template <int kWidth>
__global__ void fill(float* out, const float* x) { out[blockIdx.x] = 1 + 0 * x[blockIdx.x]; }
__global__ void fill_at_once(float* out, const float* x) {
  out[threadIdx.x] = 1 + 0 * x[threadIdx.x];  // of the second
}
__global__ void spare(float* out) {
  out[0] = 7;  // idle
}
void* instances[] = {(void*)fill<2>, (void*)fill<3>, (void*)fill<4>, (void*)fill<5>};
constexpr const char* kOp = R"({"op": "softmax", "dtypes": ["fp32"],
    "sizes": {"rows": 2, "width": 1}})";
KERNFUZZ_TARGET("first", kOp, c) { fill<1><<<2, 1>>>(c.output("out"), c.input("x")); }
KERNFUZZ_TARGET("second", kOp, c) { fill_at_once<<<1, 2>>>(c.output("out"), c.input("x")); }
"""
OTHER = "__global__ void backward(float* out) { out[0] = 7; }\n"
INSTANCES = "fill<...> (4 of 5 instances)"


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cuda")
    (folder / "main.cu").write_text(MAIN)
    (folder / "other.cu").write_text(OTHER)
    flags = ["-std=c++17", "-cudart=shared", "-arch=sm_80", "-lineinfo", folder / "other.cu"]
    return build_plugin(folder / "main.cu", folder / "idle.so", *flags)


def replay(kernfuzz, target, folder, *more):
    result = kernfuzz("replay", target, write_case(folder, x=[2, 1]), *EMULATED, *more)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def unreached(target, file):
    return next(lines["unreached"] for lines in target["lines"] if lines["file"].endswith(file))


def test_one_target_of_several_has_the_kernels_of_the_files_that_it_uses(
    kernfuzz, plugin, tmp_path
):
    result = replay(kernfuzz, f"{plugin}:first", tmp_path, "--markdown=report.md")
    (target,) = result.report["targets"]
    assert target["never_launched"] == [INSTANCES, "fill_at_once", "spare"]
    assert set(lines_with(plugin.with_name("main.cu"), "// ")) <= set(unreached(target, "main.cu"))
    assert f"never launched: {INSTANCES}, fill_at_once and spare" in result.stdout
    assert "never launched" in (tmp_path / "report.md").read_text()


def test_a_whole_plugin_lists_what_none_of_its_targets_launched(kernfuzz, plugin, tmp_path):
    first, second = replay(kernfuzz, plugin, tmp_path).report["targets"]
    assert first["never_launched"] == ["backward", INSTANCES, "spare"]
    assert second["never_launched"] == [INSTANCES, "spare"]
    assert unreached(first, "other.cu") == [1]
    (idle,) = lines_with(plugin.with_name("main.cu"), "// idle")
    assert unreached(first, "main.cu") == unreached(second, "main.cu") == [idle - 1, idle]
