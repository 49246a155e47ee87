"""Exported tests of Python functions and CUDA sources need no kernfuzz, and run from any folder."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from conftest import CORPUS, PROGRAM, ROOT, needs_nvcc
from exported import CXX, python_passes, write_case
from python_support import framework, write

TORCH_TARGETS = """
    import os

    import torch

    import kernfuzz

    def scale():
        return float(os.environ["SCALE"])

    @kernfuzz.target("attention", layout="BLHD", out_layout="LBHD", causal="bottom_right",
                     dtypes=["bf16"], lse=True, takes=["unequal_lengths", "strides", "offsets"],
                     conventions={"mask": "blocked"}, options={"text": ['$q "']})
    def laid_out(q, k, v, /, causal, text, *, key_mask):
        assert (causal, text, k.stride(), v.storage_offset()) == (True, '$q "', (32, 4, 16, 1), 1)
        scores = torch.einsum("bqhd,bkhd->bhqk", q.float(), k.float()) / 2
        hidden = key_mask[:, None, None] | torch.ones(2, 3).triu(2).bool()
        scores = scores.masked_fill(hidden, -torch.inf)
        out = torch.einsum("bhqk,bkhd->qbhd", scores.softmax(-1), v.float())
        return out * scale(), scores.logsumexp(-1)

    @kernfuzz.target("rms_norm", outputs=["residual_out"], in_place={"residual_out": "residual"})
    def in_place(x, residual, weight):
        norm = torch.nn.RMSNorm(x.shape[1], 1e-5)
        norm.weight = torch.nn.Parameter(weight)
        return norm(residual.add_(x)) * scale(), None

    @kernfuzz.target("softmax", backward=False)
    def skips_a_row(x):
        out = torch.empty_like(x)
        rows = slice(None) if scale() == 1 else slice(-1)
        out[rows] = x[rows].softmax(-1)
        return out

    @kernfuzz.target("rms_norm", quantize={"format": "fp8_e4m3", "scale": "row"})
    def quantized(x):
        y = torch.rms_norm(x, x.shape[1:], eps=1e-5)
        step = y.abs().amax(1, keepdim=True) / 448
        return (y / step / scale()).to(torch.float8_e4m3fn), step
    """

JAX_TARGET = """
    import os

    import jax

    import kernfuzz

    @kernfuzz.target("softmax", framework="jax", dtypes=["bf16"])
    def mine(x):
        return jax.nn.softmax(x.astype("float32") * float(os.environ["SCALE"]))
    """

ROWS = {"shape": [2, 4]}
CASES = {
    "laid_out": {
        "op": "attention",
        "dtype": "bf16",
        "params": {"causal": "bottom_right"},
        "call": {"offsets": {"v": 1}},
        "tensors": {
            "q": {"shape": [2, 2, 2, 4]},
            "k": {"shape": [2, 2, 3, 4], "strides": [32, 16, 4, 1]},
            "v": {"shape": [2, 2, 3, 4]},
            "key_mask": {"shape": [2, 3], "rows": ["101", "111"]},
        },
    },
    "in_place": {
        "op": "rms_norm",
        "tensors": {
            "x": ROWS,
            "residual": ROWS,
            "weight": {"shape": [4]},
            "grad_residual_out": ROWS,
        },
    },
    "skips_a_row": {"op": "softmax", "tensors": {"x": ROWS}},
    "quantized": {
        "op": "rms_norm",
        "params": {"quantize": {"format": "fp8_e4m3", "scale": "row"}},
        "tensors": {"x": ROWS},
    },
}


def export_and_move(kernfuzz, folder, target, case, *options, form="pytest", name="test_it.py"):
    """The kernel and the test go to another folder, with no kernfuzz."""
    out = folder / "project/tests" / name
    result = kernfuzz("export", target, case, "--as", form, "--out", out, *options)
    assert "which fails" in result.stdout, result.stderr
    assert "needs kernfuzz" not in result.stderr
    assert not re.search(r"""(?m)["' ]/\w+/|^import kernfuzz""", out.read_text())
    return shutil.move(folder / "project", folder / "moved") / "tests" / name


def run_elsewhere(*command):
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(
        command, cwd="/", env=environment, capture_output=True, text=True, check=False
    )


@pytest.mark.nightly
@pytest.mark.parametrize("name", CASES)
def test_a_pytorch_function_is_called_as_the_harness_calls_it(
    kernfuzz, tmp_path, monkeypatch, name
):
    pytest.importorskip("torch")
    file = write(tmp_path, TORCH_TARGETS, "project/kernels/mine.py", prelude="")
    case = write_case(tmp_path / "case.json", **CASES[name])
    monkeypatch.setenv("SCALE", "1.5")
    test = export_and_move(kernfuzz, tmp_path, f"{tmp_path / file}:{name}", case)
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert not python_passes(test)
    monkeypatch.setenv("SCALE", "1")
    assert python_passes(test)


@pytest.mark.nightly
def test_a_jax_function(kernfuzz, tmp_path, monkeypatch):
    python, file = framework("jax"), write(tmp_path, JAX_TARGET, "project/mine.py", prelude="")
    case = write_case(tmp_path / "case.json", "softmax", {"x": ROWS}, "bf16")
    monkeypatch.setenv("SCALE", "1.5")
    test = export_and_move(kernfuzz, tmp_path, file, case, "--python", python)
    assert "1 failed" in run_elsewhere(python, "-m", "pytest", test).stdout
    monkeypatch.setenv("SCALE", "1")
    assert run_elsewhere(python, "-m", "pytest", test).returncode == 0


@pytest.mark.nightly
@pytest.mark.parametrize(
    ("target", "case"),
    [
        ("pytorch.sdpa.flash", "attention/causal-negative-scale.json"),
        ("pytorch.sdpa.jagged", "attention/jagged-scores-in-16-bits.json"),
        ("pytorch.group_norm", "group_norm/channels-last-variance.json"),
    ],
)
def test_a_ready_made_target_is_copied_into_its_test(kernfuzz, tmp_path, target, case):
    assert not python_passes(export_and_move(kernfuzz, tmp_path, target, CORPUS / case))


def test_the_python_package_is_not_needed(kernfuzz, tmp_path):
    file = write(tmp_path, "@target\ndef mine(x): return softmax(x) * 2", "project/mine.py")
    case = write_case(tmp_path / "case.json", "softmax", {"x": ROWS})
    test = export_and_move(kernfuzz, tmp_path, file, case)
    assert run_elsewhere(sys.executable, "-c", "import kernfuzz").returncode == 1
    assert "1 failed" in run_elsewhere(sys.executable, "-m", "pytest", test).stdout
    write(tmp_path, "@target\ndef mine(x): return softmax(x)", "moved/mine.py")
    assert run_elsewhere(sys.executable, "-m", "pytest", test).returncode == 0


@needs_nvcc
@pytest.mark.nightly
@pytest.mark.parametrize(
    ("form", "right", "wrong"),
    [
        ("pytest", "/ sum;", "/ top;"),
        ("pytest", "i < width; i += 32) top", "i <= width; i += 32) top"),
        ("gtest", "i < width; i += 32) top", "i <= width; i += 32) top"),
    ],
)
def test_a_cuda_source_is_built_and_called_by_its_test(kernfuzz, tmp_path, form, right, wrong):
    source = (ROOT / "examples/softmax.cu").read_text()
    file = write(tmp_path, source.replace(right, wrong), "project/mine.cu", prelude="")
    case = write_case(tmp_path / "case.json", "softmax", {"x": ROWS})
    name = "test_it.py" if form == "pytest" else "it_test.cpp"
    test = export_and_move(
        kernfuzz, tmp_path, file, case, "--device=emulated", form=form, name=name
    )
    command = [sys.executable, "-m", "pytest", test]
    if form == "gtest":
        command, headers = [tmp_path / "program"], test.with_name("kernfuzz_include")
        flags = ["-std=c++17", f"-I{headers}", "-lgtest", "-lgtest_main", "-ldl"]
        subprocess.run([CXX, test, "-o", *command, *flags], check=True)
    result = run_elsewhere(PROGRAM, "emulate", "--", *command)
    assert result.returncode == 1
    assert ("mine.cu:22" in result.stderr) == ("<=" in wrong), result.stderr
    write(tmp_path, source, "moved/mine.cu", prelude="")
    result = run_elsewhere(PROGRAM, "emulate", "--", *command)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "1 kernel ran on the emulator" in result.stderr
