"""Attention over a KV cache: packed queries over pages, codes and scales, and MLA."""

import json

import numpy as np
import pytest
from conftest import BUILD, CORPUS, ROOT
from exported import export, python_passes, write_case

pytestmark = pytest.mark.skipif(
    not (BUILD / "lib/kernfuzz/faulty.so").exists(), reason="this build has no Highway"
)
SEEDED = ("--seed", 1, "--jobs", 1)
IDLE_SEQUENCE = CORPUS / "attention/packed-queries-paged-keys.json"
PAGES = {"cu_seqlens_q": [0, 1], "page_table": [[1, 0]], "seqused_k": [3]}
# One query with equal scores, over the slots 30, 40, 10 and 20 of V.
TENSORS = {
    "q": {"shape": [1, 1, 4], "runs": [[4, 0]]},
    "k": {"shape": [2, 1, 2, 4]},
    "v": {"shape": [2, 1, 2, 1], "values": [10, 20, 30, 40]},
}
CODES = {name: {**TENSORS[name], "dtype": "int8"} for name in "kv"}
LATENT = {
    "k": {"shape": [2, 1, 2, 4], "values": [10, 0, 0, 1, 20, 0, 0, 1, 30, 0, 0, 1, 50, 0, 0, 1]},
    "v": {"shape": [2, 1, 2, 1]},
}


def scale(*values):
    return {"shape": [len(values)], "values": values}


def small_case(folder, params=(), tensors=(), call=None):
    return write_case(
        folder / "case.json",
        "attention",
        {**TENSORS, **dict(tensors)},
        params={**PAGES, **dict(params)},
        call=call or {"gradients": []},
    )


@pytest.mark.parametrize(
    ("params", "tensors", "out"),
    [
        ({"seqused_k": [4]}, {}, 25),
        ({"leftpad_k": [1]}, {}, 25),
        ({"leftpad_k": [2], "huge_pool": True}, {}, 10),
        ({"leftpad_k": [1], "causal": "top_left"}, {}, 40),
        ({"seqused_k": [2]}, {**CODES, "v_scale": scale(0.5), "k_scale": scale(3)}, 17.5),
        ({"shared_kv": True}, LATENT, 30),
    ],
)
def test_the_right_answer(kernfuzz, tmp_path, params, tensors, out):
    case = small_case(tmp_path, params, tensors)
    shown = kernfuzz("show", case).stdout.partition("right answer")[2].split()
    assert shown[:2] == ["out", str(out)]
    target = "cpu.mla" if "shared_kv" in params else "cpu.quantized_cache"
    assert kernfuzz("replay", target, case).returncode == 0


@pytest.mark.parametrize(
    ("params", "tensors", "cause"),
    [
        ({"cu_seqlens_k": [0, 3]}, {}, "does not go with cu_seqlens_k"),
        ({"leftpad_k": [4]}, {}, "seqused_k counts the padding too"),
        ({"leftpad_k": [0, 0]}, {}, "has 2 entries for 1 sequences"),
        ({}, {"k": {"shape": [2, 2, 4]}}, "must be [pages,H,page size,D]"),
        ({}, {"k": CODES["k"]}, "must be that of k, int8"),
        ({}, {"k_scale": scale(1)}, "it scales 8-bit codes, and k is fp32"),
        ({}, {**CODES, "k_scale": scale(1, 2)}, "one for each head of k"),
        ({}, {**CODES, "v_scale": scale(0)}, "must be positive and finite"),
        ({"shared_kv": True}, {}, "give only its shape and dtype"),
        ({"shared_kv": True}, {"v": {"shape": [2, 1, 2, 5]}}, "has 5 and k has 4"),
        ({"huge_pool": True}, {"k": {**TENSORS["k"], "strides": [9, 8, 4, 1]}}, "set its strides"),
    ],
)
def test_bad_input_is_an_error_with_its_cause(kernfuzz, tmp_path, params, tensors, cause):
    result = kernfuzz("show", small_case(tmp_path, params, tensors))
    assert (result.returncode, cause in result.stderr) == (2, True), result.stderr


def test_only_a_target_that_declares_it_gets_packed_queries_over_pages(kernfuzz):
    (target,) = kernfuzz("replay", "cpu.attention", IDLE_SEQUENCE).report["targets"]
    assert list(target["refusals"]) == ["it does not take packed queries over pages"]
    assert kernfuzz("replay", "cpu.paged_prefill", IDLE_SEQUENCE).returncode == 0
    assert kernfuzz("replay", "faulty.prefill_grid_assumes_a_token", IDLE_SEQUENCE).returncode == 1


@pytest.mark.parametrize(
    ("fault", "correct"),
    [
        ("prefill_page_offset_in_32_bits", "cpu.paged_prefill"),
        ("cache_v_takes_k_scale", "cpu.quantized_cache"),
        ("mla_values_from_last_columns", "cpu.mla"),
    ],
)
def test_a_fault_is_found_explained_and_exported(kernfuzz, tmp_path, fault, correct):
    finding = kernfuzz("fuzz", f"faulty.{fault}", *SEEDED, "--cases", 60).report["findings"][0]
    assert f"{fault} {finding['cause']}" in (ROOT / "bench/causes.txt").read_text().splitlines()
    for target, passes in [(f"faulty.{fault}", False), (correct, True)]:
        test = tmp_path / f"test_{passes}.py"
        export(target, tmp_path / finding["case"], "pytest", test)
        assert python_passes(test) == passes


def test_minimize_loads_only_the_pages_in_use_of_a_saved_call(kernfuzz, tmp_path):
    random = np.random.default_rng(1)
    pool = random.integers(-127, 128, (2, 50, 4, 2, 8), np.int8)
    np.savez(
        tmp_path / "step.npz",
        q=random.normal(size=(6, 2, 8)).astype(np.float16),
        k_cache=pool[0],
        v_cache=pool[1],
        cu_seqlens_q=[0, 5, 6],
        block_table=[[41, 7, -1], [3, 20, 9]],
        seq_lens=[7, 10],
        k_descale=np.float32(0.01),
        v_descale=np.float32([0.02, 0.5]),
    )
    options = ["--tensors", "step.npz", "--cases", 10]
    assert "no failure" in kernfuzz("minimize", "cpu.quantized_cache", *options).stdout
    result = kernfuzz("minimize", "faulty.cache_first_head_scale", *options, "--out", "small.json")
    assert result.returncode == 0, result.stdout + result.stderr
    tensors = json.loads((tmp_path / "small.json").read_text())["tensors"]
    assert (tensors["v"]["dtype"], tensors["v_scale"]["shape"]) == ("int8", [2])


NUMPY_TARGET = """
import kernfuzz
import numpy as np

@kernfuzz.target("attention", framework="numpy", layout="BLHD", kv_dtypes=["int8", "fp16"],
                 takes=["huge_pool", "unequal_dims"])
def prefill(q, k, v, cu_seqlens_q, page_table, seqused_k, shared_kv, leftpad_k=None, k_scale=None):
    assert k.flags.c_contiguous and shared_kv == (k.ctypes.data == v.ctypes.data)
    k_scale = 1 if k_scale is None else float(k_scale[0])
    out = np.zeros((*q.shape[:2], v.shape[-1]))
    for i, (first, last) in enumerate(zip(cu_seqlens_q, cu_seqlens_q[1:])):
        slots = np.arange(0 if leftpad_k is None else leftpad_k[i], seqused_k[i])
        if len(slots):
            places = page_table[i][slots // k.shape[1]], slots % k.shape[1]
            keys, values = k[places], v[places]
            scores = np.einsum("qhd,khd->qhk", q[first:last], keys.astype(float))
            scores *= k_scale * float(np.float32(q.shape[-1] ** -0.5))
            weights = np.exp(scores - scores.max(-1, keepdims=True))
            weights /= weights.sum(-1, keepdims=True)
            out[first:last] = np.einsum("qhk,khd->qhd", weights, values)
    return out * (k_scale if shared_kv else 1)
"""


def test_a_python_function_gets_views_in_its_own_layout(kernfuzz, tmp_path):
    (tmp_path / "mine.py").write_text(NUMPY_TARGET)
    result = kernfuzz("fuzz", "mine.py", *SEEDED, "--cases", 100, "--with", "huge_pool")
    assert result.returncode == 0, result.stdout + result.stderr
    case = small_case(tmp_path, {"shared_kv": True, "huge_pool": True}, LATENT)
    export(tmp_path / "mine.py", case, "pytest", tmp_path / "test_mine.py")
    assert python_passes(tmp_path / "test_mine.py")
