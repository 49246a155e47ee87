"""What the machine lacks is never a finding: a ulimit leaves cases out, and the rest is exit 3."""

import resource
from importlib.util import find_spec

import pytest
from python_support import write, write_case

NO_IMAGE = "CUDA error: no kernel image is available for execution on the device"
ADAPTER = """
#include <cstdio>
#include <cstdlib>
#include <kernfuzz/target.hpp>
#include <vector>
constexpr const char* kOp = R"({"op": "softmax", "dtypes": ["fp32"]})";
constexpr const char* kOld = "CUDA driver version is insufficient for CUDA runtime version";
volatile size_t huge = size_t{1} << 60;
KERNFUZZ_TARGET("throws", kOp, call) { throw std::runtime_error(kOld); }
KERNFUZZ_TARGET("refuses", kOp, call) { throw kernfuzz::Refusal(kOld); }
KERNFUZZ_TARGET("exits", kOp, call) { std::puts(kOld), std::exit(1); }
KERNFUZZ_TARGET("allocates", kOp, call) { std::puts(std::vector<char>(huge).data()); }
KERNFUZZ_TARGET("scratch", kOp, call) { *call.scratch<volatile char>(huge) = 0; }
KERNFUZZ_TARGET("warns", kOp, call) { std::puts(kOld), *call.scratch<volatile char>(-huge) = 0; }
"""


def assert_blames_the_machine(result, words):
    assert result.returncode == 3, result.stdout + result.stderr
    assert words in result.stderr
    assert "a fault of this machine" in result.stderr


def replay_body(kernfuzz, folder, body, **options):
    file = write(folder, f"@target\ndef mine(x):\n    {body}\n")
    return kernfuzz("replay", file, write_case(folder), **options)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (f"raise RuntimeError({NO_IMAGE!r})", "no kernel image"),
        ("raise ValueError('no') from RuntimeError('Found no NVIDIA driver')", "no NVIDIA driver"),
        ("raise RuntimeError('RESOURCE_EXHAUSTED: Out of memory allocating 8 bytes.')", "RESOURCE"),
        ("np.ones(1 << 57)", "Unable to allocate"),
        pytest.param(
            "__import__('torch').ones(1 << 57)",
            "allocate memory",
            marks=pytest.mark.skipif(find_spec("torch") is None, reason="no PyTorch"),
        ),
    ],
)
def test_a_python_target_on_an_unfit_machine_is_not_tested(kernfuzz, tmp_path, body, words):
    assert_blames_the_machine(replay_body(kernfuzz, tmp_path, body), words)


@pytest.mark.parametrize(
    "body",
    [
        "raise RuntimeError('an illegal memory access was encountered; then out of memory')",
        "raise RuntimeError('tensor memory not completely freed; then out of memory')",
        "raise RuntimeError('RESOURCE_EXHAUSTED: Shared memory size limit exceeded')",
        "return x[9]  # never out of memory",
        f"print({NO_IMAGE!r}); return x[9]",
    ],
)
def test_a_kernels_own_fault_is_still_a_finding(kernfuzz, tmp_path, body):
    result = replay_body(kernfuzz, tmp_path, body)
    assert [finding["check"] for finding in result.report["findings"]] == ["crash"]


def test_a_cpp_target_on_an_unfit_machine_is_not_tested(kernfuzz, tmp_path):
    (tmp_path / "mine.cpp").write_text(ADAPTER)
    case = write_case(tmp_path)
    for name in ("throws", "refuses", "exits"):
        assert_blames_the_machine(kernfuzz("replay", f"mine.cpp:{name}", case), "insufficient")
    assert_blames_the_machine(kernfuzz("replay", "mine.cpp:allocates", case), "bad_alloc")
    assert_blames_the_machine(kernfuzz("replay", "mine.cpp:scratch", case), "bytes of scratch")
    assert kernfuzz("replay", "mine.cpp:warns", case).returncode == 1


def limited(limit, size):
    return {"preexec_fn": lambda: resource.setrlimit(limit, (size, size))}


def assert_left_out(result, flag):
    assert result.returncode == 0, result.stdout + result.stderr
    (target,) = result.report["targets"]
    assert any(f"ulimit {flag} allows" in reason for reason in target["refusals"])
    assert target["judged"] > 0.8 * result.report["cases"]


@pytest.mark.parametrize(
    ("flag", "limit", "size"),
    [("-v", resource.RLIMIT_AS, 3 << 30), ("-f", resource.RLIMIT_FSIZE, 40 << 20)],
)
def test_huge_cases_are_left_out_under_a_ulimit(kernfuzz, flag, limit, size):
    options = ["--cases=1500", "--seed=1", "--jobs=1"]
    assert_left_out(kernfuzz("fuzz", "cpu.rms_norm", *options, **limited(limit, size)), flag)


HOGS = {
    "mine.py": """
import mmap, kernfuzz
hoard = mmap.mmap(-1, 6 << 30, mmap.MAP_PRIVATE, mmap.PROT_READ)

@kernfuzz.target("softmax", framework="numpy", takes=["huge_strides"])
def mine(x):
    return x * 0 + 1
""",
    "mine.cpp": """
#include <sys/mman.h>
#include <kernfuzz/target.hpp>
void* hoard = mmap(nullptr, 6L << 30, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
KERNFUZZ_TARGET("mine", R"({"op": "softmax", "dtypes": ["fp32"], "takes": ["huge_strides"]})", c) {
  const auto x = c.input("x");
  for (int64_t row = 0; row < x.size(0); ++row)
    c.output("out").data<float>()[row] = x.data<float>()[row * x.stride(0)] * 0 + 1;
}
""",
}


@pytest.mark.parametrize("file", HOGS)
def test_a_case_that_only_the_worker_cannot_map_is_left_out(kernfuzz, tmp_path, file):
    (tmp_path / file).write_text(HOGS[file])
    small = tmp_path / write_case(tmp_path, x=[2, 1])
    huge = small.read_text().replace("[2, 1]", f'[2, 1], "strides": [{1 << 31}, 1]')
    (tmp_path / "huge.json").write_text(huge)
    result = kernfuzz("replay", file, "huge.json", small, **limited(resource.RLIMIT_AS, 12 << 30))
    (target,) = result.report["targets"]
    assert (result.report["findings"], target["judged"]) == ([], 1)
    assert target["refusals"] == {"needs more address space than ulimit -v allows": 1}
