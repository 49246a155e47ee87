"""Errors that are within every bound, but always point the same way."""

import pytest
from conftest import BUILD

pytestmark = pytest.mark.skipif(
    not (BUILD / "lib/kernfuzz/faulty.so").exists(), reason="this build has no Highway"
)
IN_BF16 = ("--declare", 'dtypes=["bf16"]', "--jobs", 1)

NORM = """
import kernfuzz
import torch

@kernfuzz.target("rms_norm", dtypes=["bf16"], backward=False)
def norm(x):
    y = (x.double() * (x.double().square().mean(-1, keepdim=True) + 1e-5).rsqrt()).float()
    return {}.bfloat16()
"""


@pytest.mark.parametrize(
    ("fault", "output", "cause"),
    [
        ("biased_norm_output", "out", "truncation"),
        ("biased_weights", "out", ""),
        ("biased_query_gradient", "grad_q", ""),
    ],
)
def test_it_is_found_and_replays(kernfuzz, fault, output, cause):
    result = kernfuzz("fuzz", f"faulty.{fault}", *IN_BF16, "--seed", 1, "--cases", 100)
    (finding,) = [f for f in result.report["findings"] if f["check"] == "unbiased"]
    assert (finding["output"], finding["cause"]) == (output, cause)
    assert kernfuzz("replay", f"faulty.{fault}", finding["case"]).returncode == 1
    exported = kernfuzz("export", f"faulty.{fault}", finding["case"], "--as", "pytest")
    assert "kernfuzz replay" in exported.stderr
    assert exported.returncode != 0


@pytest.mark.nightly
def test_verify_rejects_a_patch_that_truncates(kernfuzz, tmp_path):
    (tmp_path / "old.py").write_text(NORM.format("y"))
    (tmp_path / "new.py").write_text(NORM.format("(y.view(torch.int32) & -65536).view(y.dtype)"))
    result = kernfuzz(
        "verify", "--before", "old.py", "--after", "new.py", "--seed", 1, "--cases", 40
    )
    assert (result.returncode, "biased output" in result.stdout) == (1, True), result.stdout
