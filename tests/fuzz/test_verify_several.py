"""`verify` on a file with several targets."""

import pytest
from conftest import needs_nvcc
from git_support import Repository
from python_support import write, write_case

SEEDED = ["--cases", 30, "--seed", 1, "--jobs", 1, "--no-speed"]
TWO = """
    @target
    def first(x): return softmax(x)

    @target
    def {second}(x): return softmax(x) * {factor}
    """

KERNELS = """
#include <kernfuzz/target.hpp>

template <int kWhich>
__global__ void ones(float* out, int count) {
  const int i = blockIdx.x;
  if (kWhich == 1) {
    out[i] = FIRST;
  } else {
    out[SECOND] = 1;
  }
}

#define ONES(name, which)                                                                        \\
  KERNFUZZ_TARGET(name, R"({"op": "softmax", "dtypes": ["fp32"], "sizes": {"width": [1]}})", c) { \\
    ones<which><<<c.input("x").count(), 1>>>(c.output("out"), 0);                                \\
  }
ONES("first", 1)
ONES("second", 2)
"""


def verify_files(kernfuzz, folder, *options, second="second", factor=1):
    before = write(folder, TWO.format(second="second", factor=1), "old.py")
    after = write(folder, TWO.format(second=second, factor=factor), "new.py")
    return kernfuzz("verify", "--before", before, "--after", after, *SEEDED, *options)


def test_each_target_is_compared_with_the_one_of_its_name(kernfuzz, tmp_path):
    result = verify_files(kernfuzz, tmp_path, "--junit", "r.xml", "--markdown", "r.md", factor=2)
    assert result.returncode == 1, result.stderr
    verdicts = {own["after"]: own["verdict"] for own in result.report["comparisons"]}
    assert verdicts == {"new.py:first": "accept", "new.py:second": "reject"}
    assert {finding["target"] for finding in result.report["findings"]} == {"new.py:second"}
    assert result.stdout.splitlines()[-1].startswith("reject: new.py:second: ")
    assert (tmp_path / "r.xml").read_text().count('name="cases were judged"') == 2
    assert verify_files(kernfuzz, tmp_path).returncode == 0


@pytest.mark.nightly
def test_a_new_target_is_untested_and_a_case_to_fix_needs_one_target(kernfuzz, tmp_path):
    result = verify_files(kernfuzz, tmp_path, second="third", factor=2)
    assert result.returncode == 3
    assert "third is new" in result.report["untested"][0]
    assert "the patch removes the target second" in result.report["notes"]
    result = verify_files(kernfuzz, tmp_path, "--fixes", write_case(tmp_path))
    assert (result.returncode, "FILE:name" in result.stderr) == (2, True)


@needs_nvcc
@pytest.mark.nightly
def test_a_changed_line_is_tested_if_any_target_runs_it(kernfuzz, tmp_path):
    def source(first, second):
        text = KERNELS.replace("FIRST", first).replace("SECOND", second)
        return write(tmp_path, text, "my ones.cu", prelude="")

    file = source("1", "i")
    Repository(tmp_path).commit({file: (tmp_path / file).read_text()})
    source("1 + count", "i + count")
    result = kernfuzz("verify", file, *SEEDED, "--device=emulated")
    assert result.returncode == 0, result.stdout + result.stderr
