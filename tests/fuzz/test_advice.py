"""What a finding says must be true: a cause, an observation, or a looser declaration."""

import json

import pytest

KERNELS = """
import kernfuzz
import torch

NORM = dict(dtypes=["bf16"], backward=False, sizes={"rows": {"max": 8}, "width": {"max": 64}})


def normalised(x, eps=1e-5):
    return x.double() * (x.double().square().mean(-1, keepdim=True) + eps).rsqrt()


@kernfuzz.target("rms_norm", **NORM)
def rounds_twice(x, weight, bias):
    return normalised(x).bfloat16() * weight + bias


@kernfuzz.target("rms_norm", **NORM)
def slightly_large(x, weight, bias):
    return 1.002 * normalised(x) * weight + bias


@kernfuzz.target("rms_norm", **NORM)
def rounds_twice_and_slips(x, weight, bias):
    return rounds_twice(x, weight, bias) + (x.shape[1] % 16 == 15)


@kernfuzz.target("rms_norm", dtypes=["fp32"], backward=False)
def too_small(x):
    return 0.98 * normalised(x)


@kernfuzz.target("softmax", dtypes=["fp32"], backward=False)
def by_blocks(x):
    return torch.cat([block.softmax(-1) for block in x.split(65536, -1)], -1)


class ScaledK(torch.autograd.Function):
    @staticmethod
    def forward(context, q, k, v):
        scores = q.double() @ k.double().mT * 3**-0.5
        context.save_for_backward(q, k, scores.logsumexp(-1, keepdim=True))
        return scores.softmax(-1) @ v.double()

    @staticmethod
    def backward(context, grad_out):
        q, k, lse = context.saved_tensors
        weights = (q.double() @ (k * 3**-0.5).double().mT - lse).exp()
        return None, None, weights.mT @ grad_out.double()


@kernfuzz.target("attention", dtypes=["fp16"], backward=["v"], sizes={"head_dim": [3]})
def scaled_k(q, k, v):
    return ScaledK.apply(q, k, v)
"""


@pytest.fixture
def findings_of(kernfuzz, tmp_path):
    (tmp_path / "k.py").write_text(KERNELS)

    def run(command, names, *more):
        result = kernfuzz(command, *(f"k.py:{name}" for name in names), *more)
        found = {name: [] for name in names}
        for finding in result.report["findings"]:
            found[finding["target"].split(":")[-1]].append(finding)
        assert all(found.values()), result.stdout + result.stderr
        return found

    return run


def test_a_looser_declaration_is_offered_only_for_rounding_that_explains_the_run(findings_of):
    names = ["rounds_twice", "slightly_large", "rounds_twice_and_slips", "too_small"]
    found = findings_of("fuzz", names, "--seed", 1, "--cases", 120, "--jobs", 1)
    texts = {name: json.dumps(findings) for name, findings in found.items()}
    assert [name for name in names if "--declare precision" in texts[name]] == ["rounds_twice"]
    assert "out is 0.98 times the right value" in texts["too_small"]


def test_a_cause_that_does_not_give_the_kernels_numbers_is_left_out(findings_of, tmp_path):
    one_head = {"shape": [1, 1, 1, 3]}
    far_scores = {"q": one_head | {"values": [33, 0, 0]}, "k": one_head | {"values": [47, 0, 0]}}
    cases = {
        "by_blocks": ("softmax", "fp32", {"x": {"shape": [1, 65537]}}),
        "scaled_k": ("attention", "fp16", far_scores | {"v": one_head}),
    }
    texts = {}
    for name, (op, dtype, tensors) in cases.items():
        case = {"format": 1, "op": op, "dtype": dtype, "tensors": tensors}
        (tmp_path / "case.json").write_text(json.dumps(case))
        (finding,) = findings_of("replay", [name], "case.json")[name]
        assert finding["cause"] == ""
        texts[name] = json.dumps(finding)
    assert "it starts at width = 65,537" in texts["by_blocks"]
