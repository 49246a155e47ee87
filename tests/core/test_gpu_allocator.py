"""The allocator that poisons PyTorch's memory on a real GPU, run on the stand-in driver."""

import json
import sys

import pytest
from conftest import BUILD, PROGRAM
from python_support import PACKAGE_PATH, framework, write, write_case

ALLOCATOR = f"""
import ctypes, os
from ctypes import c_size_t, c_void_p

del os.environ["PYTORCH_NO_CUDA_MEMORY_CACHING"]
library = ctypes.CDLL("{BUILD}/lib/kernfuzz/libkernfuzz-allocator.so")
library.kernfuzz_gpu_allocate.restype = c_void_p

def allocate(size):
    block = library.kernfuzz_gpu_allocate(c_size_t(size), 0, None)
    return block, set((ctypes.c_uint16 * (size // 2)).from_address(block))

def free(block, size):
    library.kernfuzz_gpu_free(c_void_p(block), c_size_t(size), 0, None)

library.kernfuzz_gpu_begin_call(0x1234)
first, words = allocate(1001)
assert words == {{0x1234}}
free(first, 1001)
second, _ = allocate(1001)
assert second != first
library.kernfuzz_gpu_begin_call(0x4321)
assert allocate(1020) == (first, {{0x4321}})
free(second, 1001)
library.kernfuzz_gpu_begin_call(0x4321)
library.kernfuzz_gpu_end_call(0)
assert allocate(1000) == (second, {{0x1234}})
"""


def test_a_block_is_poisoned_each_time_and_reused_only_by_a_later_call(kernfuzz, tmp_path):
    result = kernfuzz("emulate", "--", sys.executable, write(tmp_path, ALLOCATOR, prelude=""))
    assert result.returncode == 0, result.stdout + result.stderr


# With caching on, a result that is never written gets a block that held the right answer before.
TARGETS = """
import os
os.environ.pop("PYTORCH_NO_CUDA_MEMORY_CACHING", None)
import kernfuzz, torch

LOADED_EARLY = torch.ones(1, device="cuda")
target = kernfuzz.target("softmax", dtypes=["fp32"], backward=False, devices=["gpu"])

@target
def right(x):
    assert not torch.are_deterministic_algorithms_enabled()
    torch.cuda.reset_peak_memory_stats()
    assert torch.cuda.max_memory_allocated() >= 0
    return x.softmax(-1)

@target
def skips_a_row(x):
    x.softmax(-1)
    out = torch.empty_like(x)
    out[:1] = x[:1].softmax(-1)
    return out
"""


@pytest.mark.nightly
def test_pytorch_gets_the_allocator_before_a_file_can_use_cuda(kernfuzz, tmp_path):
    file, case = write(tmp_path, TARGETS, prelude=""), write_case(tmp_path)
    options = ["--device=gpu", "--python", framework("torch-cuda"), "--json=inner.json"]
    kernfuzz("emulate", "--", PROGRAM, "replay", file, case, *options)
    report = json.loads((tmp_path / "inner.json").read_text())
    assert [(target["device"], target["judged"]) for target in report["targets"]] == [
        ("gpu", 1)
    ] * 2
    found = [(finding["target"], finding["check"]) for finding in report["findings"]]
    assert found == [("mine.py:skips_a_row", "unwritten")]


IN_PROCESS = """
import numpy as np

@target
def unwritten(x):
    return torch.empty_like(x)

before = torch.cuda.memory_allocated()
case = {"op": "softmax", "dtype": "fp32", "tensors": {"x": {"shape": [2, 3], "values": [0] * 6}}}
for _ in range(2):
    # The caching allocator now has a block of zeros to hand out.
    torch.zeros(4096, device="cuda")
    assert np.isnan(kernfuzz.call(unwritten, case, device="gpu")["out"]).all()
assert torch.cuda.memory_allocated() == before > 0
"""


@pytest.mark.nightly
def test_a_call_in_the_users_process_has_poison_and_leaves_its_allocator(
    kernfuzz, tmp_path, monkeypatch
):
    monkeypatch.setenv("PYTHONPATH", str(PACKAGE_PATH))
    file = write(tmp_path, IN_PROCESS, prelude=TARGETS)
    result = kernfuzz("emulate", "--", framework("torch-cuda"), file)
    assert result.returncode == 0, result.stdout + result.stderr
