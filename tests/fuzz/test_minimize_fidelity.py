"""`minimize` tests the call that was saved, and claims no more than it tested."""

import json

import numpy as np
import pytest
from conftest import TOY

torch = pytest.importorskip("torch")
safetensors = pytest.importorskip("safetensors.torch")

TARGETS = """
import kernfuzz
import numpy as np

def attend(q, k, v, scale, mask):
    scores = q @ k.swapaxes(-1, -2) * np.float32(scale)
    if mask is not None:
        scores = np.where(mask, scores, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ v

OPTIONS = dict(dtypes=["fp32"], framework="numpy")

@kernfuzz.target(
    "attention", takes=["batched_mask"], conventions={"masked_nan": "may_spread"}, **OPTIONS
)
def dense(q, k, v, scale, mask):
    return attend(q, k, v, scale, mask)

@kernfuzz.target("attention", takes=["batched_mask"], **OPTIONS)
def strict(q, k, v, scale, mask):
    return attend(q, k, v, scale, mask)

@kernfuzz.target("attention", takes=["batched_mask"], **OPTIONS)
def picky(q, k, v, scale, mask):
    if mask is not None and not mask[..., 0].all():
        raise kernfuzz.Refusal("left padding")
    return attend(q, k, np.nan_to_num(v), scale, mask)
"""


def reading(result):
    return {line["label"]: line["text"] for line in result.report["reading"]}


@pytest.fixture
def python_target(kernfuzz, tmp_path):
    (tmp_path / "mine.py").write_text(TARGETS)
    return lambda name, *arguments: kernfuzz("minimize", f"mine.py:{name}", *arguments)


@pytest.mark.parametrize(
    ("fault", "arguments", "need"),
    [
        ("segment_sees_neighbour", ["--lengths", "5000,3000,9000"], "packed"),
        ("segment_sees_neighbour", ["--lengths", "20000,0,20000"], "keys>=2"),
        ("segment_sees_neighbour", ["--lengths", "1,1", "--lengths", "40000000,900"], "packed"),
        ("spare_gradients_unwritten", ["--lengths=9000,9000", "--tokens=18003"], "spare_tokens"),
    ],
)
def test_the_boundaries_of_a_large_packed_batch_are_tested(kernfuzz, fault, arguments, need):
    result = kernfuzz("minimize", f"faulty.{fault}", *arguments, "--cases", 0)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "scaled down" in result.stdout
    assert need in result.report["findings"][0]["needs"]


def test_scaling_keeps_empty_segments_and_the_tokens_beside_each_boundary(kernfuzz, tmp_path):
    q = np.ones((1203, 1, 1), np.float32)
    v = np.arange(1203, dtype=np.float32).reshape(q.shape)
    np.savez(tmp_path / "t.npz", q=q, k=q, v=v, cu_seqlens=[0, 601, 601, 1201])
    arguments = ["--tensors=t.npz", "--keep-input", "--out=o.json"]
    assert kernfuzz("minimize", "faulty.segment_sees_neighbour", *arguments).returncode == 0
    original = json.loads((tmp_path / "o.json").read_text())["finding"]["original"]
    assert original["params"]["cu_seqlens_q"] == [0, 9, 9, 17]
    assert original["tensors"]["v"]["values"] == [*range(5), *range(597, 605), *range(1197, 1203)]


def save_call(path, **scalars):
    x = torch.ones(1, 1, 2, 2)
    if path.suffix == ".pt":
        torch.save({"q": x, "k": x, "v": x, **scalars}, path)
    elif path.suffix == ".npz":
        np.savez(path, q=x, k=x, v=x, **scalars)
    elif path.suffix == ".json":
        path.write_text(json.dumps(dict.fromkeys("qkv", x.tolist()) | scalars))
    elif path.suffix == ".txt":
        path.write_text(repr(dict.fromkeys("qkv", x) | scalars))
    else:
        metadata = {name: str(value) for name, value in scalars.items()}
        safetensors.save_file({name: x.clone() for name in "qkv"}, path, metadata)


@pytest.mark.parametrize("suffix", ["pt", "npz", "json", "txt", "safetensors"])
def test_scalars_beside_the_tensors_are_the_parameters(kernfuzz, tmp_path, suffix):
    path = tmp_path / f"call.{suffix}"
    save_call(path, softmax_scale=np.float64(0.0137), is_causal=True, window_size=(1, 0), step=3)
    lines = reading(kernfuzz("minimize", "cpu.attention", "--tensors", path, "--cases", 0))
    found = [lines[name].split(", from")[0] for name in ("scale", "causal", "window")]
    assert found == ["0.0137", "top_left", "[1,0]"]
    assert "not used: step" in lines["note"]


def test_the_nearest_eps_reaches_the_kernel_unless_one_is_set(kernfuzz, tmp_path):
    others = {"optimizer": {"eps": 1e-8}, "model": {"head": {"eps": 0.25}}, "shape": [2, 5]}
    torch.save({"h": torch.ones(2, 5), "config": {"eps": 0.5}, **others}, tmp_path / "t.pt")
    arguments = ["minimize", f"{TOY}:crashes", "--tensors=t.pt", "--keep-input", "--out=o.json"]
    (tmp_path / "w.json").write_text("[1, 1, 1, 1, 1]")
    for more, params in [([], {"eps": 0.5}), (["--set=eps=1e-5"], {})]:
        assert kernfuzz(*arguments, "--tensors=weight=w.json", *more).returncode == 0
        case = json.loads((tmp_path / "o.json").read_text())
        assert case["finding"]["original"]["params"] == params


def test_two_values_for_one_parameter_are_refused(kernfuzz, tmp_path):
    save_call(tmp_path / "t.pt", scale=0.5, sm_scale=0.25)
    result = kernfuzz("minimize", "cpu.attention", "--tensors=t.pt")
    assert result.returncode == 2
    assert "--set scale=" in result.stderr


@pytest.mark.parametrize("flag", ["--mask", "--tensors"])
def test_a_list_is_a_mask_and_a_loss_mask_is_not(kernfuzz, tmp_path, flag):
    batch = {"loss_mask": torch.tensor([[1, 0, 0]] * 2), "attention_mask": [[1, 1, 1], [0, 1, 1]]}
    torch.save(batch, tmp_path / "b.pt")
    result = kernfuzz("minimize", "cpu.attention", flag, "b.pt", "--cases", 0)
    assert reading(result)["mask"].startswith("b.pt:attention_mask")
    assert reading(result)["pattern"] == "left padding 1 in batch 1"
    torch.save(batch | {"attention_mask": [[1, 1, 1], [1]]}, tmp_path / "b.pt")
    result = kernfuzz("minimize", "cpu.attention", flag, "b.pt")
    assert result.returncode == 2
    assert "attention_mask: its rows differ in length" in result.stderr


@pytest.mark.parametrize(
    ("name", "text", "options", "means"),
    [
        ("b.json", '{"attention_mask": [[1, 1, 0], [1, 0, 0]]}', [], "allowed"),
        ("attention_mask.csv", "1,1,0\n1,0,0", [], "allowed"),
        ("log.txt", "12:00 INFO attention_mask=tensor([[1, 0], [1, 0]])", [], "allowed"),
        ("attention_mask.csv", "0,0,1\n0,1,1", ["--true-means=blocked"], "blocked"),
        ("key_padding_mask.csv", "0,0,1\n0,1,1", [], "blocked"),
    ],
)
def test_one_means_allowed_in_an_attention_mask(kernfuzz, tmp_path, name, text, options, means):
    (tmp_path / name).write_text(text)
    result = kernfuzz("minimize", "torch.mha", "--mask", name, "--cases", 0, *options)
    assert f"1 = {means}" in reading(result)["mask"]
    assert "= 2x1x1x" in reading(result)["mask"]
    assert "right padding" in reading(result)["pattern"]


@pytest.mark.parametrize("setting", ["causal=top_left", "window=1,0", None])
def test_rules_are_folded_into_the_only_mask_that_a_target_takes(python_target, tmp_path, setting):
    np.save(tmp_path / "m.npy", np.arange(5) >= np.array([[0], [2]]))
    result = python_target("dense", "--mask=m.npy", *([f"--set={setting}"] if setting else []))
    assert result.returncode == 0, result.stdout + result.stderr
    assert "empty_row" in result.report["findings"][0]["needs"]


def test_a_nan_under_the_mask_is_a_failure_only_if_it_may_not_spread(python_target, tmp_path):
    q, k, v = np.random.default_rng(0).normal(size=(3, 1, 1, 4, 2)).astype(np.float32)
    v[..., 3, :] = np.nan
    np.savez(tmp_path / "t.npz", q=q, k=k, v=v, mask=np.arange(4) < 3)
    assert python_target("strict", "--tensors=t.npz").returncode == 0
    result = python_target("dense", "--tensors=t.npz", "--cases=0")
    assert result.returncode == 1
    assert "as the target's masked_nan allows" in result.stdout


def test_a_refused_part_makes_it_incomplete(python_target, tmp_path):
    np.save(tmp_path / "m.npy", np.arange(5) >= np.array([[0], [2]]))
    result = python_target("picky", "--mask=m.npy", "--cases=0")
    assert (result.returncode, result.report["outcome"]) == (3, "incomplete")
    assert "no failure" not in result.stdout
    assert "left padding" in result.report["notes"][0]
    assert "no verdict on 2 of the 3 calls" in result.stderr


def test_tensors_on_which_a_wrong_value_would_pass_are_not_tested(kernfuzz, tmp_path):
    x = torch.tensor([[2.0**20] * 2 + [2.0**20 + 0.125] * 5118])  # one step of FP32 apart
    torch.save({"x": x, "eps": 1e-6}, tmp_path / "t.pt")
    result = kernfuzz("minimize", "cpu.layer_norm", "--tensors=t.pt", "--cases=0")
    assert result.returncode == 3
    assert "a wrong value would have passed too" in result.stdout


def test_parts_that_there_was_no_time_for_make_it_incomplete(kernfuzz):
    result = kernfuzz("minimize", "cpu.attention", "--lengths=700,800,900", "--time=1ms")
    assert result.returncode == 3
    assert "incomplete" in result.stdout
    assert "there was no time for" in result.stdout


WRONG_ON_VIEWS = """
import kernfuzz
import numpy as np

def as_if_dense(x):
    return np.lib.stride_tricks.as_strided(x, strides=np.empty(x.shape, x.dtype).strides)

OPTIONS = dict(dtypes=["fp32"], framework="numpy", takes=["strides"])

@kernfuzz.target("rms_norm", **OPTIONS)
def norm(x, eps):
    x = as_if_dense(x)
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + np.float32(eps))

@kernfuzz.target("attention", **OPTIONS)
def mean_of_v(q, k, v):
    return np.broadcast_to(as_if_dense(v).mean(-2, keepdims=True), q.shape).copy()

@kernfuzz.target("attention", **OPTIONS)
def packed(q, k, v, cu_seqlens_q):
    return np.broadcast_to(as_if_dense(v).mean(0, keepdims=True), q.shape).copy()
"""


@pytest.mark.parametrize(
    ("name", "shape"), [("norm", [2, 3]), ("mean_of_v", [1, 2, 5]), ("packed", [5, 2])]
)
def test_the_gaps_of_a_saved_view_are_kept_and_none_is_made_up(kernfuzz, tmp_path, name, shape):
    (tmp_path / "views.py").write_text(WRONG_ON_VIEWS)
    values = torch.arange(1.0, 1 + 4 * np.prod(shape)).view(*shape, 4)
    for has_gaps in (True, False):
        tensor = torch.zeros(*shape, 12 if has_gaps else 4)[..., :4].copy_(values)
        zeros = torch.zeros(tensor.shape)
        saved = {"x": tensor} if name == "norm" else {"q": zeros, "k": zeros, "v": tensor}
        torch.save(saved | ({"cu_seqlens": [0, 5]} if name == "packed" else {}), tmp_path / "t.pt")
        result = kernfuzz("minimize", f"views.py:{name}", "--tensors=t.pt", "--cases=0")
        assert result.returncode == (0 if has_gaps else 1), result.stdout + result.stderr
        assert not has_gaps or "strides" in result.report["findings"][0]["needs"]
