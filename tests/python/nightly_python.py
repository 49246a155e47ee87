"""What ci/python-nightly runs."""

import sys

import pytest
from conftest import ROOT
from python_support import (
    EXAMPLES,
    assert_clean,
    assert_finds_the_empty_row_nan,
    assert_finds_the_unwritten_gradient,
    assert_installation_works,
    elements,
    framework,
    fuzz,
    new_environment,
    run,
    write,
    write_case,
)

pytestmark = pytest.mark.nightly

JAX_SOFTMAX = EXAMPLES / "jax_softmax.py"


def test_the_masked_softmax_gradient_is_found_on_an_old_jax(kernfuzz, tmp_path):
    result = fuzz(kernfuzz, JAX_SOFTMAX, "--python", framework("jax-0.4.25"), cases=2000)
    (finding,) = [f for f in result.report["findings"] if f["output"] == "grad_x"]
    assert finding["check"] == "non_finite"
    assert elements(tmp_path, finding, "x") <= 2
    assert_clean(kernfuzz("replay", "jax.softmax", finding["case"], "--python", framework("jax")))


def test_it_is_absent_on_a_current_jax(kernfuzz):
    assert_clean(fuzz(kernfuzz, JAX_SOFTMAX, "--python", framework("jax"), cases=2000), judged=1900)


@pytest.mark.parametrize("name", ["torch-2.1", "torch-2.4"])
def test_the_empty_row_nan_is_found_on_an_old_pytorch(kernfuzz, tmp_path, name):
    assert_finds_the_empty_row_nan(kernfuzz, tmp_path, "--python", framework(name))
    assert_finds_the_unwritten_gradient(kernfuzz, 0, "--python", framework(name))


@pytest.mark.parametrize("seed", range(10))
def test_gradients_left_in_empty_memory_are_found(kernfuzz, seed):
    assert_finds_the_unwritten_gradient(kernfuzz, seed, "--python", sys.executable)


def test_compilers_are_given_time(kernfuzz, tmp_path):
    source = """
        @kernfuzz.target("rms_norm", sizes={"rows": 4, "width": 16})
        @torch.compile
        def compiled(x):
            return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-5)
    """
    file = write(tmp_path, source, prelude="import kernfuzz, torch\n")
    assert_clean(fuzz(kernfuzz, file, "--python", sys.executable, "--timeout", "1s", cases=10))


def test_flex_attention_takes_masks_a_bias_and_a_softcap(kernfuzz, tmp_path, monkeypatch):
    monkeypatch.setenv("LD_PRELOAD", f"{sys.prefix}/lib/libsleef.so")
    shapes = {"q": [1, 2, 5, 16], "k": [1, 1, 7, 16], "v": [1, 1, 7, 16], "bias": [5, 7]}
    case = write_case(tmp_path, "attention", params={"causal": "top_left", "softcap": 2}, **shapes)
    result = kernfuzz("replay", "pytorch.flex_attention", case, "--python", sys.executable)
    # Properties are checked only once the values have passed. The next test confirms this one.
    assert [finding["check"] for finding in result.report["findings"]] == ["nan_propagates"]


FLEX_ON_A_NAN = """
import torch
from torch.nn.attention.flex_attention import flex_attention

q, k = torch.full((1, 1, 1, 16), torch.nan), torch.ones(1, 1, 2, 16)
assert not torch.compile(flex_attention)(q, k, k + 1).any()  # NaN
"""


def test_flex_attention_swallows_a_nan_query_in_plain_pytorch(monkeypatch):
    monkeypatch.setenv("LD_PRELOAD", f"{sys.prefix}/lib/libsleef.so")
    run(sys.executable, "-c", FLEX_ON_A_NAN)


def test_pip_installs_from_git(tmp_path):
    environment = new_environment(tmp_path)
    run(environment / "bin/python", "-m", "pip", "install", f"git+file://{ROOT}")
    assert_installation_works(environment, tmp_path)
