"""JAX functions as targets, on a current JAX. Each new shape is compiled, so cases are few."""

import pytest
from conftest import CORPUS
from python_support import EXAMPLES, assert_clean, framework, fuzz, write


@pytest.mark.nightly
def test_the_masked_softmax_example_is_sound(kernfuzz):
    python = ["--python", framework("jax")]
    example = EXAMPLES / "jax_softmax.py"
    assert_clean(fuzz(kernfuzz, example, *python, cases=6))
    case = CORPUS / "softmax/softmax-negative-logits.json"
    assert_clean(kernfuzz("replay", "jax.softmax", case, *python))


def test_gradients_come_from_vjp_whether_or_not_it_can_be_traced(kernfuzz, tmp_path):
    source = """
        sizes = {"rows": 1, "width": 3}
        target = kernfuzz.target("softmax", framework="jax", dtypes="bf16", sizes=sizes)

        @target
        def untraceable(x):
            assert x.dtype == "bfloat16"
            return jax.nn.softmax(x.astype("float32")) if bool(x[0, 0] != 7) else x

        @target
        def bad_gradient(x):
            weights = jax.numpy.exp(x.astype("float32") - jax.lax.stop_gradient(x.max()))
            return weights / jax.lax.stop_gradient(weights.sum())
    """
    file = write(tmp_path, source, prelude="import jax, kernfuzz\n")
    result = fuzz(kernfuzz, file, "--python", framework("jax"), cases=5)
    (finding,) = result.report["findings"]
    assert (finding["target"], finding["output"]) == ("mine.py:bad_gradient", "grad_x")
    assert result.report["refused"] == 0


@pytest.mark.nightly
def test_saved_findings_fail_as_recorded(kernfuzz):
    files = sorted(CORPUS.rglob("jax-*.json"))
    result = kernfuzz("replay", "jax.[as]t*", *files, "--python", framework("jax"))
    assert files
    assert {finding["case"] for finding in result.report["findings"]} == set(map(str, files))
