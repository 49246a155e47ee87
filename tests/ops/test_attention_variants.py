"""Masks over ragged sequences, RoPE before the scores, quantised means, and a causal softmax."""

import json
import math

import numpy as np
import pytest
from conftest import BUILD, ROOT
from exported import export, python_passes, write_case

pytestmark = pytest.mark.skipif(
    not (BUILD / "lib/kernfuzz/faulty.so").exists(), reason="this build has no Highway"
)
SEEDED = ("--seed", 1, "--jobs", 1)
PAGES = {"page_table": [[0]], "seqused_k": [2], "causal": "bottom_right", "scale": 1}
# One query at position 1. Both keys equal it, so with no rotation their weights are equal.
TENSORS = {
    "q": {"shape": [1, 1, 1, 2], "values": [1, 0]},
    "k": {"shape": [1, 1, 2, 2], "values": [1, 0, 1, 0]},
    "v": {"shape": [1, 1, 2, 1], "values": [0, 10]},
}
QUARTER_TURN = {
    "cos": {"shape": [2, 1], "values": [1, 0]},
    "sin": {"shape": [2, 1], "values": [0, 1]},
}
ONE_POSITION = {name: {"shape": [1, 1]} for name in QUARTER_TURN}
INT8 = {"quantize": {"format": "int8", "scale": "given"}}


def one(value):
    return {"shape": [1], "values": [value]}


def small_case(folder, params, tensors):
    return write_case(
        folder / "case.json",
        "attention",
        {**TENSORS, **tensors},
        params={**PAGES, **params},
        call={"gradients": []},
    )


def right_answer(kernfuzz, case):
    return kernfuzz("show", case).stdout.partition("right answer")[2].split()


def mean_with_first_score(score):
    return 10 / (1 + math.exp(score - 1))


@pytest.mark.parametrize(
    ("params", "tensors", "target", "out"),
    [
        ({}, {"mask": {"shape": [1, 2], "values": [0, 1]}}, "masked_cache", 10),
        ({}, {"bias": {"shape": [2], "values": [-1, 0]}}, "masked_cache", mean_with_first_score(0)),
        ({}, QUARTER_TURN, "rope_attention", mean_with_first_score(0)),
        ({"seqused_k": [0]}, ONE_POSITION, "rope_attention", 0),
        ({"rope_theta": 100}, {}, "rope_attention", mean_with_first_score(math.cos(1))),
        (
            {"rope_theta": 100, "rope_scale": 2},
            {},
            "rope_attention",
            mean_with_first_score(math.cos(0.5)),
        ),
        (INT8, {"given_scale": one(0.25)}, "quantized_attention", 20),
        (INT8, {"given_scale": one(1 / 64)}, "quantized_attention", 127),
    ],
)
def test_the_right_answer(kernfuzz, tmp_path, params, tensors, target, out):
    case = small_case(tmp_path, params, tensors)
    assert float(right_answer(kernfuzz, case)[1]) == pytest.approx(out, rel=1e-3)
    assert kernfuzz("replay", f"cpu.{target}", case).returncode == 0
    assert kernfuzz("replay", "cpu.attention", case).report["refused"] == 1


@pytest.mark.parametrize(
    ("params", "tensors", "cause"),
    [
        ({}, {"mask": {"shape": [1, 3]}}, "does not broadcast to [1, 1, 1, 2]"),
        ({}, {"key_mask": {"shape": [1, 2]}}, "give it as mask"),
        ({}, {"cos": QUARTER_TURN["cos"]}, 'needs both "cos" and "sin"'),
        ({}, ONE_POSITION, "has 2 positions"),
        ({"rope_theta": 100}, QUARTER_TURN, "not from both"),
        ({"rope_scale": 2}, {}, "needs rope_theta"),
        ({"rotary_style": "interleaved"}, {}, "needs cos and sin, or rope_theta"),
        ({"quantize": {"format": "int8"}}, {}, "attention computes no scales"),
        (INT8, {}, 'needs the tensor "given_scale"'),
    ],
)
def test_bad_input_is_an_error_with_its_cause(kernfuzz, tmp_path, params, tensors, cause):
    result = kernfuzz("show", small_case(tmp_path, params, tensors))
    assert (result.returncode, cause in result.stderr) == (2, True), result.stderr


@pytest.mark.parametrize(
    ("fault", "correct"),
    [
        ("tree_first_sequence_mask", "cpu.masked_cache"),
        ("rope_query_from_zero", "cpu.rope_attention"),
        ("quantized_attention_scale_inverted", "cpu.quantized_attention"),
        ("scaled_softmax_top_left_always", "cpu.scaled_softmax"),
    ],
)
def test_a_fault_is_found_explained_and_exported(kernfuzz, tmp_path, fault, correct):
    findings = kernfuzz("fuzz", f"faulty.{fault}", *SEEDED, "--cases", 100).report["findings"]
    finding = next(finding for finding in findings if finding["cause"])
    labels = [line.split() for line in (ROOT / "bench/causes.txt").read_text().splitlines()]
    assert [fault, finding["cause"]] in [label[:2] for label in labels]
    for target, passes in [(f"faulty.{fault}", False), (correct, True)]:
        test = tmp_path / f"test_{passes}.py"
        export(target, tmp_path / finding["case"], "pytest", test)
        assert python_passes(test) == passes


def test_minimize_reads_the_tables_of_a_saved_call(kernfuzz, tmp_path):
    random = np.random.default_rng(1)
    angles = np.outer(np.arange(64), [1, 0.1]).astype(np.float32)
    np.savez(
        tmp_path / "step.npz",
        q=random.normal(size=(2, 2, 4)).astype(np.float32),
        k_cache=random.normal(size=(6, 4, 1, 4)).astype(np.float32),
        v_cache=random.normal(size=(6, 4, 1, 4)).astype(np.float32),
        block_table=[[4, 1], [3, 0]],
        seq_lens=[7, 5],
        cos=np.cos(angles),
        sin=np.sin(angles),
    )
    options = ["--tensors", "step.npz", "--layout", "blhd", "--cases", 10]
    assert "no failure" in kernfuzz("minimize", "cpu.rope_attention", *options).stdout
    result = kernfuzz("minimize", "faulty.rope_key_by_slot", *options, "--out", "small.json")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "cos" in json.loads((tmp_path / "small.json").read_text())["tensors"]


PYTHON_TARGETS = """
import kernfuzz
import torch

def weights(scores, allowed):
    scores = scores.masked_fill(~allowed, -torch.inf)
    empty = ~(scores > -torch.inf).any(-1, keepdim=True) & ~scores.isnan().any(-1, keepdim=True)
    return scores.masked_fill(empty, 0).softmax(-1).masked_fill(empty, 0)

@kernfuzz.target("attention", dtypes=["fp32"], conventions={"masked_nan": "may_spread"},
                 takes=["ragged_mask", "batched_mask", "unequal_lengths"])
def tree(q, k, v, cu_seqlens_q, cu_seqlens_k, mask):
    out = 0 * (q.sum() + k.sum() + v.sum()).double() + torch.zeros(q.shape, dtype=torch.double)
    for i in range(len(cu_seqlens_q) - 1):
        rows, keys = slice(*cu_seqlens_q[i : i + 2]), slice(*cu_seqlens_k[i : i + 2])
        scores = torch.einsum("qhd,khd->hqk", q[rows].double(), k[keys].double())
        scores = scores * torch.tensor(q.shape[-1] ** -0.5)
        own = mask[i % len(mask), :, : scores.shape[1], : scores.shape[2]]
        out[rows] = torch.einsum("hqk,khd->qhd", weights(scores, own), v[keys].double())
    return out.float()

@kernfuzz.target("softmax", causal="bottom_right", requires=["causal_bottom_right"])
def causal(x, causal):
    queries, keys = x.shape[-2:]
    allowed = torch.ones(queries, keys, dtype=torch.bool).tril(keys - queries)
    return weights(x.double(), allowed).to(x.dtype)

@kernfuzz.target("merge_states", lse=False, quantize={"format": "fp8_e4m3", "scale": "given"})
def merge(parts, part_lse, given_scale):
    w = weights(part_lse.double().movedim(0, -1), torch.tensor(True)).movedim(-1, 0)[..., None]
    out = (w * parts.masked_fill(part_lse[..., None] == -torch.inf, 0)).sum(0)
    return (out / given_scale).clamp(-448, 448).float().to(torch.float8_e4m3fn)
"""


def test_python_functions_take_them(kernfuzz, tmp_path):
    (tmp_path / "mine.py").write_text(PYTHON_TARGETS)
    result = kernfuzz("fuzz", "mine.py", *SEEDED, "--cases", 80)
    assert result.returncode == 0, result.stdout + result.stderr
    assert (len(result.report["targets"]), result.report["refused"]) == (3, 0)
