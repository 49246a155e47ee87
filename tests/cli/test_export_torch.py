"""Exported tests of `torch.*` fail on PyTorch's faults, and pass on corrected functions."""

import math
import sys

import pytest
from conftest import BUILD, CORPUS
from exported import build_gtests, export, gtest_passes, python_passes, write_case

torch = pytest.importorskip("torch")
F = torch.nn.functional
pytestmark = pytest.mark.skipif(
    not (BUILD / "lib/kernfuzz/torch.so").exists(), reason="this build has no LibTorch"
)

FAULTS = {
    "attention/mha-empty-row": "mha",
    "attention/mha-equal-inputs": "mha",
    "attention/causal-negative-scale": "sdpa",
    "attention/finite-mask-gradient": "sdpa",
    "attention/nan-query-swallowed": "sdpa",
    "attention/no-keys-fp16": "sdpa",
    "attention/value-longer-than-key": "sdpa",
    "group_norm/channels-last-variance": "group_norm",
    "layer_norm/bias-gradient-stalls": "layer_norm",
    "softmax/log-softmax-sum-in-16-bits": "softmax",
}
ONLY_IN_CPP = {"attention/mha-equal-inputs"}


def shaped(**shapes):
    return {name: {"shape": shape} for name, shape in shapes.items()}


DENSE = shaped(q=[2, 2, 3, 2], k=[2, 2, 4, 2], v=[2, 2, 4, 2])
MASKS = shaped(bias=[3, 4], mask=[4]) | {"key_mask": {"shape": [2, 4], "rows": ["1111", "0111"]}}
BAND = {"causal": "bottom_right", "window": [2, 0]}
PACKED = {"cu_seqlens_q": [0, 2, 2, 3], "cu_seqlens_k": [0, 1, 2, 5], "causal": "top_left"}
# Cases that PyTorch gets right, so that a wrong translation of any option fails.
SOUND = {
    "masks": ("sdpa.math", "attention", DENSE | MASKS, {"params": BAND | {"scale": 0.3}}),
    "packed": (
        "sdpa.math",
        "attention",
        shaped(q=[4, 4, 2], k=[5, 2, 2], v=[5, 2, 3]),
        {"params": PACKED},
    ),
    "window": (
        "sdpa",
        "attention",
        shaped(q=[1, 2, 20, 2], k=[1, 1, 33, 2], v=[1, 1, 33, 2], mask=[33]),
        {"params": {"window": [30, 20]}, "call": {"inference": True}},
    ),
    "module": (
        "mha",
        "attention",
        DENSE | MASKS | {"mask": {"shape": [4], "rows": ["1101"]}},
        {"params": BAND},
    ),
    "module_allowed": (
        "mha",
        "attention",
        DENSE | MASKS | {"mask": {"shape": [4], "rows": ["1101"]}},
        {"params": BAND, "call": {"mask_encoding": "allowed"}},
    ),
    "axis": ("softmax", "softmax", shaped(x=[3, 2, 2], mask=[3, 2, 2]), {"params": {"axis": 0}}),
    "strides": (
        "rms_norm",
        "rms_norm",
        {"x": {"shape": [2, 3], "strides": [1, 4]}} | shaped(weight=[3]),
        {"params": {"eps": 0.5}, "call": {"offsets": {"x": 3}, "gradients": ["weight"]}},
    ),
}


def in_fp64(function):
    def corrected(x, *arguments, **options):
        wide = [a.double() if torch.is_tensor(a) else a for a in arguments]
        return function(x.double(), *wide, **options).to(x.dtype)

    return corrected


def attention(q, k, v, attn_mask=None, is_causal=False, scale=None):
    if k.shape[-2] != v.shape[-2]:
        raise RuntimeError("K and V differ in length")
    scores = q.double() @ k.double().mT * (q.shape[-1] ** -0.5 if scale is None else scale)
    if is_causal:
        scores = scores.masked_fill(torch.ones_like(scores).triu(1) > 0, -math.inf)
    if attn_mask is not None:
        scores = scores + (attn_mask.double().log() if attn_mask.dtype == torch.bool else attn_mask)
    return (scores.softmax(-1) @ v.double()).to(q.dtype)


def correct_pytorch(monkeypatch):
    for name in ("layer_norm", "group_norm", "log_softmax"):
        monkeypatch.setattr(F, name, in_fp64(getattr(F, name)))
    monkeypatch.setattr(F, "scaled_dot_product_attention", attention)
    # The module's softmax: an empty row gets no weights.
    monkeypatch.setattr(F, "softmax", torch._safe_softmax)


# The same corrections, in a namespace that an exported file finds before LibTorch's.
CORRECTED_CPP = """
namespace corrected {
using namespace ::torch;
std::optional<Tensor> wide(const std::optional<Tensor>& t) { return t ? t->to(kDouble) : t; }
using Maybe = const std::optional<Tensor>&;
Tensor layer_norm(const Tensor& x, IntArrayRef shape, Maybe weight, Maybe bias, double eps) {
  return at::layer_norm(*wide(x), shape, wide(weight), wide(bias), eps).to(x.dtype());
}
Tensor group_norm(const Tensor& x, int64_t groups, Maybe weight, Maybe bias, double eps) {
  return at::group_norm(*wide(x), groups, wide(weight), wide(bias), eps).to(x.dtype());
}
Tensor log_softmax(const Tensor& x, int64_t dim) { return wide(x)->log_softmax(dim).to(x.dtype()); }
Tensor scaled_dot_product_attention(const Tensor& q, const Tensor& k, const Tensor& v, Maybe mask,
                                    double, bool causal, std::optional<double> scale, bool) {
  TORCH_CHECK(k.size(-2) == v.size(-2));
  Tensor scores = wide(q)->matmul(wide(k)->mT()) * scale.value_or(1 / std::sqrt(q.size(-1)));
  if (causal) scores = scores.masked_fill(at::ones_like(scores).triu(1) > 0, -INFINITY);
  if (mask) scores = scores + (mask->dtype() == kBool ? wide(mask)->log() : *mask);
  return scores.softmax(-1).matmul(*wide(v)).to(q.dtype());
}
namespace nn {
struct MultiheadAttentionImpl : ::torch::nn::MultiheadAttentionImpl {
  using ::torch::nn::MultiheadAttentionImpl::MultiheadAttentionImpl;
  // For one head.
  std::tuple<Tensor, Tensor> forward(const Tensor& q, const Tensor& k, const Tensor& v,
                                     const Tensor& padding, bool, const Tensor& mask = {}) {
    const auto project = [&](const Tensor& x, int i) {
      return at::linear(x, in_proj_weight.chunk(3)[i], in_proj_bias.chunk(3)[i]).transpose(0, 1);
    };
    Tensor scores = project(q, 0).matmul(project(k, 1).mT()) / std::sqrt(q.size(2));
    if (mask.defined()) scores = scores + mask;
    if (padding.defined()) scores = scores.masked_fill(padding.unsqueeze(1), -INFINITY);
    return {out_proj(at::_safe_softmax(scores, -1).matmul(project(v, 2)).transpose(0, 1)), {}};
  }
};
TORCH_MODULE(MultiheadAttention);
}
}
"""


def suite_of(case):
    return case.replace("/", "_").replace("-", "_")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("torch")
    jobs = {suite_of(case): (target, CORPUS / f"{case}.json") for case, target in FAULTS.items()}
    for name, (target, op, tensors, more) in SOUND.items():
        jobs[name] = (target, write_case(folder / f"{name}.json", op, tensors, **more))
    for name, (target, case) in jobs.items():
        for kind, suffix in [("pytest", "py"), ("gtest", "cpp")]:
            path = folder / f"{name}.{suffix}"
            said = export(f"torch.{target}", case, kind, path)
            assert ("which passes" in said) == (name in SOUND), said
            assert "kernfuzz" not in path.read_text().split("\n", 1)[1]
    return folder


@pytest.fixture(scope="module")
def gtests(folder):
    # The part of LibTorch that they use compiles in less time than the whole.
    whole, part = "<torch/torch.h>", "<torch/nn/modules/activation.h>\n#include <torch/utils.h>"
    sections = {path.stem: path.read_text().replace(whole, part) for path in folder.glob("*.cpp")}
    for name in map(suite_of, FAULTS):
        sections[f"{name}_corrected"] = "namespace torch = corrected;\n" + sections[name]
    include = f"{sys.prefix}/include"
    flags = ["-std=c++20", "-isystem", include, "-isystem", f"{include}/torch/csrc/api/include"]
    flags += ["-ltorch_cpu", "-lc10"]
    return build_gtests(folder / "exported", sections, *flags, prelude=CORRECTED_CPP)


@pytest.mark.parametrize("case", [case for case in FAULTS if case not in ONLY_IN_CPP])
def test_pytest_fails_until_pytorch_is_corrected(folder, monkeypatch, case):
    path = folder / f"{suite_of(case)}.py"
    assert not python_passes(path)
    correct_pytorch(monkeypatch)
    assert python_passes(path)


@pytest.mark.nightly
@pytest.mark.parametrize("case", FAULTS)
def test_gtest_fails_until_libtorch_is_corrected(gtests, case):
    assert not gtest_passes(gtests, suite_of(case))
    assert gtest_passes(gtests, f"{suite_of(case)}_corrected")


@pytest.mark.parametrize("name", SOUND)
def test_what_pytorch_gets_right_passes_in_python(folder, name):
    assert python_passes(folder / f"{name}.py")


@pytest.mark.nightly
@pytest.mark.parametrize("name", SOUND)
def test_what_libtorch_gets_right_passes(gtests, name):
    assert gtest_passes(gtests, name)
