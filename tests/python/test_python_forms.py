"""The forms of a call that a target can declare, so that it need not refuse cases."""

import json

import numpy as np
import pytest
from python_support import assert_clean, fuzz, write, write_case

KERNELS = """
def attend(q, k, v, seen):
    scores = q.astype(float) @ k.swapaxes(-1, -2) * np.float32(q.shape[-1] ** -0.5)
    weights = softmax(np.where(seen, scores, -np.inf))
    weights[np.isnan(scores).any(-1)] = np.nan
    return weights @ v

def ahead(q, k):
    queries, keys = q.shape[2], k.shape[2]
    return np.arange(keys) - np.arange(keys - queries, keys)[:, None]

def attention(name, **more):
    sizes = {"queries": {"max": 200}, "keys": {"max": 200}, **more.pop("sizes", {})}
    return kernfuzz.target("attention", framework="numpy", name=name, sizes=sizes, **more,
                           takes=["unequal_lengths"], conventions={"masked_nan": "may_spread"})

@attention("sound.window", causal="bottom_right", excludes=[["right_window"], ["fewer_keys"]])
def left_window(q, k, v, window):
    assert window[1] == -1 and k.shape[2] >= q.shape[2]
    return attend(q, k, v, (window[0] < 0) | (-ahead(q, k) <= window[0]))

@attention("sound.blocks", sizes={"block_rows": 4})
def blocks(q, k, v, block_mask, block_columns):
    seen = block_mask.repeat(4, 2).repeat(block_columns, 3)
    return attend(q, k, v, seen[..., : q.shape[2], : k.shape[2]])

@attention("sound.own_out", dtypes="fp16", out_layout="BLHD", out_dtype="fp32")
def own_out(q, k, v):
    return attend(q, k, v, True).swapaxes(1, 2)

@kernfuzz.target("softmax", framework="numpy", name="sound.scaled")
def scaled(x, scale, bias=None):
    with np.errstate(all="ignore"):
        logits = x.astype(float) * scale
        return softmax(logits if bias is None else np.where(bias > -np.inf, logits + bias, -np.inf))

@kernfuzz.target("softmax", framework="numpy", name="faulty.scaled")
def scales_the_bias(x, scale, bias):
    return scaled(x, scale, bias * scale)

def rms_norm(x):
    x = x.astype(float)
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6)

def norm(name, function, **more):
    kernfuzz.target("rms_norm", framework="numpy", name=name, **more)(function)

OWN_EPS = {"conventions": {"default_eps": 1e-6}}
norm("sound.eps", rms_norm, **OWN_EPS)
norm("faulty.eps", lambda x: rms_norm(x))
norm("sound.narrow", lambda x: rms_norm(x), out_dtype="fp16", **OWN_EPS)
norm("sound.wide", lambda x: rms_norm(x), dtypes="fp16", out_dtype="fp32", **OWN_EPS)
norm("faulty.wide", lambda x: rms_norm(x).astype(x.dtype), dtypes="fp16", out_dtype="fp32",
     **OWN_EPS)
"""


def test_targets_of_each_form_pass_and_refuse_nothing(kernfuzz, tmp_path):
    result = fuzz(kernfuzz, write(tmp_path, KERNELS) + ":sound.*", cases=120)
    assert_clean(result, judged=90)
    assert [target["refused"] for target in result.report["targets"]] == [0] * 7


def test_a_fault_in_each_form_is_found(kernfuzz, tmp_path):
    result = fuzz(kernfuzz, write(tmp_path, KERNELS) + ":faulty.*", cases=30)
    causes = {}
    for finding in result.report["findings"]:
        causes.setdefault(finding["target"].rpartition(".")[2], []).append(finding.get("cause"))
    assert set(causes) == {"scaled", "eps", "wide"}
    assert "other_eps" in causes["eps"]
    assert "--declare conventions.default_eps=1e-6" in " ".join(result.stdout.split())


@pytest.mark.parametrize(
    ("target", "change", "cause"),
    [
        ("cpu.rms_norm", "out_dtype=fp16", "with a backward pass"),
        ("cpu.rms_norm", "out_dtype=int8", "bf16"),
        ("cpu.rms_norm", "conventions.default_eps=-1", "from 0 to 1"),
        ("cpu.softmax", "conventions.default_eps=0.1", "softmax has no eps"),
    ],
)
def test_a_bad_form_is_rejected(kernfuzz, target, change, cause):
    result = kernfuzz("targets", target, "--declare", change)
    assert (result.returncode, cause in result.stderr) == (2, True), result.stderr


def test_a_plugin_writes_out_in_the_declared_dtype(kernfuzz):
    changes = ["--declare", "backward=false", "--declare"]
    for dtype in ("fp32", "bf16"):
        assert_clean(fuzz(kernfuzz, "cpu.softmax", "cpu.attention", *changes, f"out_dtype={dtype}"))


def test_a_softmax_takes_only_a_positive_scale(kernfuzz, tmp_path):
    result = kernfuzz("show", write_case(tmp_path, params={"scale": 0}))
    assert (result.returncode, "must be above 0" in result.stderr) == (2, True)


def test_minimize_takes_a_saved_block_mask(kernfuzz, tmp_path):
    values = np.random.default_rng(1).normal(size=(3, 1, 2, 20, 8)).astype(np.float32)
    blocks = np.array([[1, 0, 1], [0, 1, 1], [1, 1, 1]], bool)
    np.savez(tmp_path / "call.npz", **dict(zip("qkv", values)), block_mask=blocks)
    command = ["minimize", "faulty.sparse_partial_block_dropped", "--tensors", "call.npz"]
    assert "--set block_rows=" in kernfuzz(*command).stderr
    sizes = ["--set", "block_rows=8", "--set", "block_columns=8"]
    result = kernfuzz(*command, *sizes, "--out", "small.json")
    assert result.returncode == 0, result.stdout + result.stderr
    case = json.loads((tmp_path / "small.json").read_text())
    assert case["tensors"]["block_mask"]["shape"] == [1, 1, 1, 1]
    assert kernfuzz("replay", "cpu.sparse_attention", "small.json").returncode == 0
