"""Quantised outputs from Python functions, and the tests exported from their findings."""

import json

import numpy as np
import pytest
from conftest import BUILD
from exported import export, python_passes
from python_support import EXAMPLES, assert_clean, fuzz, run_python, write

NVFP4 = """
import kernfuzz
import numpy as np
from kernfuzz._codes import decode, encode

def target(**more):
    way = {"format": "nvfp4"}
    return kernfuzz.target("rms_norm", framework="numpy", quantize=way, **more)

def nvfp4(x, weight, eps, global_scale):
    y = x / np.sqrt((x.astype(float) ** 2).mean(-1, keepdims=True) + eps) * weight
    blocks = y.reshape(len(x), -1, 16) * global_scale
    scales = encode(np.minimum(np.abs(blocks).max(-1) / 6, 448), "fp8_e4m3")
    stored = decode(scales, "fp8_e4m3")[..., None]
    return (blocks / np.where(stored == 0, 1, stored)).reshape(x.shape), scales

@target()
def as_numbers(x, weight, eps, global_scale):
    return nvfp4(x, weight, eps, global_scale)

@target()
def as_bytes(x, weight, eps, global_scale):
    codes, scales = nvfp4(x, weight, eps, global_scale)
    return {"out": encode(codes, "fp4_e2m1"), "out_scale": scales.ravel()}

@target()
def swapped(x, weight, eps, global_scale):
    codes, scales = nvfp4(x, weight, eps, global_scale)
    packed = encode(codes, "fp4_e2m1")
    return packed >> 4 | packed << 4, scales
"""


def test_codes_round_as_pytorchs_casts_do(tmp_path):
    pytest.importorskip("torch")
    source = """
        import numpy as np, torch
        from kernfuzz._codes import LIBRARY_NAMES, decode, encode
        for dtype in ("fp8_e4m3", "fp8_e5m2", "fp8_e8m0"):
            bits, own = torch.arange(256, dtype=torch.uint8), getattr(torch, LIBRARY_NAMES[dtype])
            values = decode(bits.numpy(), dtype)
            np.testing.assert_array_equal(values, bits.view(own).float())
            finite = np.sort(values[np.isfinite(values)])
            if dtype != "fp8_e8m0":
                ties = (finite[1:] + finite[:-1]) / 2
                finite = np.concatenate([finite, ties, np.nextafter(ties, 0)])
            cast = torch.from_numpy(finite).to(own).view(torch.uint8)
            np.testing.assert_array_equal(encode(finite, dtype), cast)
        packed = encode(np.array([0.25, 0.75, -2.5, 9.0]), "fp4_e2m1")
        assert packed.tolist() == [0x20, 0x7C]
        assert decode(packed, "fp4_e2m1").tolist() == [0, 1, -2, 6]
    """
    result = run_python(tmp_path, write(tmp_path, source, prelude=""))
    assert result.returncode == 0, result.stderr


def test_the_template_passes(kernfuzz):
    pytest.importorskip("torch")
    assert_clean(fuzz(kernfuzz, EXAMPLES / "quantized_rms_norm.py", cases=200), judged=190)


def test_a_fault_in_nvfp4_is_explained_exported_and_verified(kernfuzz, tmp_path, monkeypatch):
    file = write(tmp_path, NVFP4, prelude="")
    assert_clean(fuzz(kernfuzz, f"{file}:as_numbers", f"{file}:as_bytes", cases=150), judged=130)
    (finding,) = fuzz(kernfuzz, f"{file}:swapped", cases=20).report["findings"]
    assert finding["cause"] == "nibble_order"
    case = tmp_path / finding["case"]
    assert json.loads(case.read_text())["tensors"]["x"]["shape"] == [1, 16]

    kernfuzz("export", f"{file}:swapped", case, "--as", "pytest", "--out", "test_codes.py")
    assert "1 failed" in run_python(tmp_path, "-m", "pytest", "test_codes.py").stdout
    monkeypatch.setenv("KERNFUZZ_TARGET", f"{file}:as_bytes")
    assert run_python(tmp_path, "-m", "pytest", "test_codes.py").returncode == 0

    pair = ["--before", f"{file}:swapped", "--after", f"{file}:as_bytes", "--fixes", case]
    verified = kernfuzz("verify", *pair, "--cases", 40, "--seed", 1, "--no-speed")
    assert verified.report["verdict"] == "accept", verified.stdout


@pytest.mark.parametrize(
    ("declared", "said"),
    [
        ('{"format": "int8", "scale": "given"}', 'needs the parameter "given_scale"'),
        ('[{"format": "int8"}, {"format": "nvfp4"}]', 'needs the parameter "quantize"'),
        ('{"format": "nvfp4"}, sizes={"width": 24}', "it takes only width 24, and it"),
    ],
)
def test_a_declaration_that_cannot_work_says_why(kernfuzz, tmp_path, declared, said):
    source = f'@kernfuzz.target("rms_norm", framework="numpy", quantize={declared})\ndef f(x): pass'
    result = fuzz(kernfuzz, write(tmp_path, source))
    assert (result.returncode, said in result.stderr) == (3, True), result.stderr


@pytest.mark.skipif(not (BUILD / "lib/kernfuzz/faulty.so").exists(), reason="no Highway")
def test_saved_activations_are_minimized_in_the_way_that_is_set(kernfuzz, tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(size=(9, 256)).astype(np.float32))
    target, options = (
        "faulty.quantize_unrounded_scale",
        ["--tensors", "x.npy", "--out", "small.json"],
    )
    assert kernfuzz("minimize", target, *options, "--cases", 5).returncode == 1
    assert kernfuzz("minimize", target, *options, "--set", "quantize=nvfp4").returncode == 0
    assert json.loads((tmp_path / "small.json").read_text())["tensors"]["x"]["shape"] == [1, 16]
    for name, passes in [(target, False), ("cpu.quantized_rms_norm", True)]:
        export(name, tmp_path / "small.json", "pytest", tmp_path / f"test_{passes}.py")
        assert python_passes(tmp_path / f"test_{passes}.py") == passes
