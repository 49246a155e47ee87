import json
import signal
import subprocess

import numpy as np
import pytest
from conftest import CORPUS, PROGRAM, ROOT, TOY

INPUTS = ROOT / "tests/inputs"
LEFT_PADDED = [(1, list(range(17)))]
SMALL = [(0, [0, 1])]


def words(result):
    return " ".join(result.stdout.split())


def empty_rows(result):
    return [(run["batch"], run["queries"]) for run in result.report["empty_rows"]]


def saved(result, tmp_path):
    (finding,) = result.report["findings"]
    return json.loads((tmp_path / finding["case"]).read_text())


def causal(n):
    return np.tril(np.ones((n, n), bool))


def padding(n, *left):
    return np.arange(n) >= np.array(left)[:, None]


@pytest.fixture
def minimize(kernfuzz, tmp_path):
    """Each keyword is an array, which is saved as NAME.npy."""

    def run(target, *arguments, **arrays):
        for name, array in arrays.items():
            np.save(tmp_path / f"{name}.npy", array)
        return kernfuzz("minimize", target, *arguments)

    return run


@pytest.mark.parametrize(
    ("name", "options", "rows"),
    [
        ("left-padded-allowed.npy", ["--true-means", "allowed"], LEFT_PADDED),
        ("left-padded-blocked.pt", [], LEFT_PADDED),
        ("left-padded-additive.safetensors", [], LEFT_PADDED),
        ("small.csv", ["--true-means", "allowed"], SMALL),
        ("small.json", ["--true-means", "allowed"], SMALL),
        ("small-printed.txt", ["--true-means", "allowed"], SMALL),
        ("small-additive-printed.txt", [], SMALL),
    ],
)
def test_a_saved_mask_becomes_the_smallest_nan(kernfuzz, tmp_path, name, options, rows):
    result = kernfuzz("minimize", "torch.mha", "--mask", INPUTS / name, *options, "--out", "o.json")
    assert (result.returncode, empty_rows(result)) == (0, rows)
    assert "inverted" not in result.stdout
    assert {run["token"] for run in result.report["empty_rows"]} == {"padding"}
    case = saved(result, tmp_path)
    assert max(case["tensors"]["q"]["shape"] + case["tensors"]["k"]["shape"]) <= 2
    assert "causal" in case["params"], "the two masks stay apart"
    assert "key_mask" in case["tensors"]
    assert case["finding"]["original"]["tensors"]["k"]["shape"][2] in (6, 96)
    assert (case["finding"]["check"], case["finding"]["needs"][0]) == ("non_finite", "empty_row")


def test_a_mask_that_passes_exits_1_and_still_shows_its_empty_rows(kernfuzz, tmp_path):
    mask = INPUTS / "left-padded-allowed.npy"
    result = kernfuzz("minimize", "cpu.attention", "--mask", mask, "--cases", 40)
    assert (result.returncode, empty_rows(result)) == (1, LEFT_PADDED)
    assert "causal, left padding 17 in batch 1" in result.stdout
    assert "queries 0 to 16 of batch 1" in result.stdout
    assert not (tmp_path / "corpus").exists()


def test_a_fault_that_has_nothing_to_do_with_the_mask_is_not_blamed_on_it(minimize):
    result = minimize("faulty.maximum_starts_at_zero", "--mask", "m.npy", m=causal(8))
    assert result.returncode == 1
    assert "without these masks too" in result.stdout


def test_the_wrong_polarity_is_noticed(minimize):
    for array, means in [
        (~causal(5), "allowed"),
        (causal(5), "blocked"),
        (~padding(5, 0, 2), "allowed"),
    ]:
        result = minimize(
            "cpu.attention", "--mask", "m.npy", "--true-means", means, "--cases", 0, m=array
        )
        assert "looks inverted" in result.stdout


def test_two_masks_are_named_together_and_stay_apart(minimize, tmp_path):
    result = minimize(
        "faulty.empty_row_nan", "--mask", "pad.npy", "--mask", "tri.npy",
        "--true-means", "blocked", "--true-means", "allowed",
        pad=~padding(9, 0, 0, 3), tri=causal(9),
    )  # fmt: skip
    assert (result.returncode, empty_rows(result)) == (0, [(2, [0, 1, 2])])
    assert result.report["empty_rows"][0]["emptied_by"] == ["pad.npy", "tri.npy"]
    assert saved(result, tmp_path)["tensors"]["key_mask"]["rows"] == ["01"]


def test_a_real_token_with_no_key_is_told_from_padding(minimize):
    result = minimize(
        "cpu.attention", "--mask", "m.npy", "--cases", 0, m=np.tril(np.ones((5, 5)), -1)
    )
    assert [(run["queries"], run["token"]) for run in result.report["empty_rows"]] == [
        ([0], "real")
    ]


@pytest.mark.parametrize(
    ("shape", "options", "read_as", "ambiguous"),
    [
        ((2, 7), [], "2x1x1x7", True),
        ((2, 7), ["--mask-dims", "Lq,Lk"], "1x1x2x7", False),
        ((2, 1, 1, 7), [], "2x1x1x7", False),
        ((6, 7, 7), [], "6x1x7x7", True),
        ((6, 7, 7), ["--heads", 3], "2x3x7x7", False),
        ((2, 3, 7, 7), [], "2x3x7x7", False),
    ],
)
def test_each_shape_of_mask_is_read_and_doubt_is_stated(
    minimize, shape, options, read_as, ambiguous
):
    mask = np.broadcast_to(np.arange(7) < 5, shape)
    result = minimize("cpu.attention", "--mask", "m.npy", "--cases", 2, *options, m=mask)
    assert result.returncode == 1
    assert f"[B,H,Lq,Lk] = {read_as}" in result.stdout
    assert ("ambiguous" in result.stdout) == ambiguous


def test_a_finite_mask_value_reaches_the_kernel_as_it_was(minimize):
    mask = np.where(causal(6) & padding(6, 2), 0, np.finfo(np.float32).min).astype(np.float32)
    result = minimize("faulty.lse_swallows_sum", "--mask", "m.npy", m=mask)
    assert (result.returncode, empty_rows(result)) == (0, SMALL)
    assert "biased_row" in result.report["findings"][0]["needs"]


def test_left_padding_is_also_tried_with_causal_masking(minimize):
    result = minimize("faulty.empty_row_nan", "--mask", "m.npy", m=padding(8, 0, 3))
    assert (result.returncode, empty_rows(result)) == (0, [])
    assert "with causal masking added" in result.stdout


def test_a_mask_works_on_a_softmax(minimize):
    result = minimize("faulty.empty_softmax_row_nan", "--mask", INPUTS / "small.csv")
    assert (result.returncode, empty_rows(result)) == (0, SMALL)


@pytest.mark.parametrize(
    "arguments",
    [
        ["--cu-seqlens", INPUTS / "cu-seqlens-printed.txt"],
        ["--cu-seqlens", "[0, 5, 5, 133, 200]"],
        ["--cu-seqlens", "5,0,128,67"],
        ["--lengths", "5 0 128 67"],
    ],
)
def test_boundaries_or_lengths_come_from_a_file_or_are_typed(minimize, arguments):
    result = minimize("faulty.spare_gradients_unwritten", *arguments, "--tokens", 202)
    assert result.returncode == 0
    assert "4 segments of 5, 0, 128 and 67 tokens, and 2 spare tokens" in result.stdout
    assert "spare_tokens" in result.report["findings"][0]["needs"]


def test_boundaries_go_with_a_mask(minimize):
    arguments = ["--lengths", "3,5", "--mask", "m.npy"]
    result = minimize("faulty.segment_sees_neighbour", *arguments, m=np.ones((8, 8), bool))
    assert result.returncode == 0
    result = minimize("cpu.attention", *arguments, "--cases", 4, m=causal(8) & padding(8, 1))
    assert "documents of 2 and 5 tokens" in words(result)


def test_real_tensors_are_used_in_their_own_layout(minimize, tmp_path):
    q, k, v = np.random.default_rng(0).normal(size=(3, 2, 12, 3, 4)).astype(np.float32)
    q[1, 7, 2], k[1, :, 2] = 9, -9 - np.abs(k[1, :, 2])
    np.savez(tmp_path / "t.npz", query=q, key=k, value=v, step=np.array(7))
    result = minimize("faulty.maximum_starts_at_zero", "--tensors", "t.npz")
    assert result.returncode == 0
    assert "read as [B,L,H,D]" in result.stdout
    assert "it fails on batch 1, head 2" in result.stdout
    assert "not used: step" in result.stdout


def test_one_bad_row_is_found_among_many_activations(minimize, tmp_path):
    x = np.random.default_rng(0).normal(size=(5, 1000, 256)).astype(np.float32)
    x[4, 900] = 1000 + x[4, 900] / 64
    result = minimize(
        "faulty.one_pass_variance_clamped", "--tensors", "h.npy", "--set", "eps=1e-6", h=x
    )
    assert "it fails on rows 4096 to 4999" in result.stdout
    assert np.prod(saved(result, tmp_path)["tensors"]["x"]["shape"]) <= 4
    assert result.report["findings"][0]["cause"] == "one_pass_variance"


@pytest.mark.parametrize(("name", "check"), [("crashes", "crash"), ("hangs", "timeout")])
def test_crashes_and_hangs_shrink(minimize, tmp_path, name, check):
    arguments = ["--tensors", "x.npy", "--tensors", "weight=w.npy", "--timeout", "500ms"]
    result = minimize(f"{TOY}:{name}", *arguments, x=np.ones((9, 11)), w=np.ones(11))
    case = saved(result, tmp_path)
    assert case["finding"]["check"] == check
    assert case["tensors"]["x"]["shape"] == ([1, 5] if check == "crash" else [3, 1])


def test_ctrl_c_writes_the_best_so_far(tmp_path):
    np.save(tmp_path / "x.npy", np.ones((150, 150), np.float32))
    command = [
        PROGRAM,
        "minimize",
        f"{TOY}:hangs",
        "--tensors",
        "x.npy",
        "--out",
        "o.json",
        "--timeout",
        "2s",
    ]
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        assert "failed" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert "when time ran out" in process.communicate()[0]
    assert process.returncode == 0
    assert json.loads((tmp_path / "o.json").read_text())["finding"]["check"] == "timeout"


def test_a_case_file_is_minimized_and_keeps_its_original(kernfuzz, tmp_path):
    path = CORPUS / "layer_norm/near-constant-row.json"
    result = kernfuzz("minimize", "faulty.one_pass_variance", path)
    case = saved(result, tmp_path)
    assert case["finding"]["original"]["tensors"]["x"]["shape"] == [1, 5120]
    assert case["tensors"]["x"]["shape"][1] <= 4
    assert kernfuzz("replay", "faulty.one_pass_variance", "corpus").returncode == 1
    assert kernfuzz("replay", "cpu.layer_norm", "corpus").returncode == 0
    assert kernfuzz("minimize", "cpu.layer_norm", path).returncode == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give either a case file"),
        (["--mask", INPUTS / "cut-short-printed.txt"], "..."),
        (["--mask", "missing.pt"], "missing.pt"),
        (["--mask", "nan.npy"], "0 x -inf is NaN"),
        (["--mask", "ids.npy"], "holds 2 at [2]"),
        (["--mask", "m.npy", "--mask", "ids.npy", "--mask-values", "additive"], "no reading of"),
        (["--mask", "m.npy", "--mask-dims", "B,H"], "must be Lq,Lk or B,Lk"),
        (["--mask", "m.npy", "--true-means", "yes"], "neither allowed nor blocked"),
        (["--mask", "m.npy", "--out", "m.npy"], "would replace the input"),
        (["--mask", "m.npy", "--set", "eps=1"], "--set: eps: unknown key"),
        (["--cu-seqlens", "0,9,4"], "falls from 9 to 4"),
        (["--cu-seqlens", "0,1.5"], "not a count of tokens"),
        (["--tensors", "m.npy"], "--tensors q=m.npy"),
        (["--tensors", "q=m.npy"], "must be floating-point"),
        (["--tensors", "k=one.npy", "--tensors", "v=two.npy", "--layout", "bhld"], "v has 2"),
        (["--tensors", "q=two.npy", "--tensors", "sinks=nan.npy", "--mask", "m.npy"], "no reading"),
        ([CORPUS / "layer_norm/near-constant-row.json"], "it is a case of layer_norm"),
    ],
)
def test_bad_input_exits_2_with_the_cause(minimize, arguments, message):
    arrays = {"m": causal(4), "nan": np.array([0, np.nan]), "ids": np.array([1, 1, 2])}
    arrays |= {"one": np.ones((1, 1, 3, 2)), "two": np.ones((1, 2, 3, 2))}
    result = minimize("cpu.attention", *arguments, **arrays)
    assert result.returncode == 2
    assert message in result.stderr


def test_an_input_that_is_extreme_and_passes_does_not_fail(minimize):
    result = minimize(
        "cpu.attention", "--mask=m.npy", "--set=scale=3e38", "--cases=10", m=causal(2)
    )
    assert result.returncode == 1, result.stdout + result.stderr
    assert "no failure" in result.stdout
