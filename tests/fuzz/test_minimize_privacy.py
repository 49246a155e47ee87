"""What `minimize` saves holds the user's values and folders only if they ask, or it says so."""

import json

import numpy as np
import pytest

TARGETS = """
import kernfuzz
import numpy as np

def norm(x, eps):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + np.float32(eps))

def declare(name, is_wrong):
    def kernel(x, eps):
        return norm(x, eps) + np.float32(is_wrong(x))
    kernel.__name__ = kernel.__qualname__ = name
    globals()[name] = kernfuzz.target("rms_norm", dtypes=["fp32"], framework="numpy")(kernel)

REAL = np.load("secret/hidden.npy")
declare("any_fine_values", lambda x: len({v for v in x.flat if v != np.float16(v)}) >= 2)
declare("one_value", lambda x: (x == REAL[0, 7]).any())
declare("all_values", lambda x: np.array_equal(x, REAL))
"""


@pytest.fixture
def real(tmp_path):
    (tmp_path / "secret").mkdir()
    (tmp_path / "mine.py").write_text(TARGETS)
    x = np.random.default_rng(0).normal(size=(1, 300)).astype(np.float32)
    np.save(tmp_path / "secret/hidden.npy", x)
    return x


def minimize(kernfuzz, tmp_path, name, *options):
    path = tmp_path / "secret/hidden.npy"
    result = kernfuzz("minimize", f"mine.py:{name}", "--tensors", path, *options)
    result.saved = [file.read_text() for file in tmp_path.glob("corpus/*/*")]
    return result


def values_in(case):
    return set(np.float32(case["tensors"]["x"]["values"]))


def test_values_that_only_shrinking_kept_are_replaced(kernfuzz, tmp_path, real):
    result = minimize(kernfuzz, tmp_path, "any_fine_values")
    (text,) = result.saved
    case = json.loads(text)
    assert len(values_in(case)) >= 2
    assert not values_in(case) & set(real.flat)
    assert "original" not in case["finding"]
    assert "secret" not in text
    assert "hidden.npy" in case["note"]
    assert "only round or made-up values" in result.stdout
    assert kernfuzz("replay", "mine.py:any_fine_values", "corpus").returncode == 1


def test_a_value_that_the_failure_needs_is_kept_and_named(kernfuzz, tmp_path, real):
    result = minimize(kernfuzz, tmp_path, "one_value")
    assert values_in(json.loads(result.saved[0])) == {real[0, 7]}
    assert "the case holds 1 value from your real x" in result.stdout
    assert result.report["real_tensors"] == ["x"]


def test_a_case_that_is_still_the_input_is_saved_only_on_request(kernfuzz, tmp_path, real):
    result = minimize(kernfuzz, tmp_path, "all_values", "--time=500ms")
    assert (result.returncode, result.saved) == (2, [])
    assert "--keep-input" in result.stderr
    assert str(real[0, 200]) not in result.stdout
    result = minimize(kernfuzz, tmp_path, "all_values", "--time=500ms", "--keep-input")
    assert values_in(json.loads(result.saved[0])) == set(real.flat)


def test_the_original_and_its_path_are_kept_on_request(kernfuzz, tmp_path, real):
    case = json.loads(minimize(kernfuzz, tmp_path, "one_value", "--keep-input").saved[0])
    assert values_in(case["finding"]["original"]) == set(real.flat)
    assert str(tmp_path) in case["note"]


@pytest.mark.parametrize("out", ["mine.py", "helper.py", "link.json", "secret/hidden.npy"])
def test_out_replaces_no_input(kernfuzz, tmp_path, real, out):
    (tmp_path / "helper.py").write_text("WIDTH = 4\n")
    (tmp_path / "link.json").symlink_to("mine.py")
    before = (tmp_path / out).read_bytes()
    assert minimize(kernfuzz, tmp_path, "one_value", "--out", out).returncode == 2
    assert (tmp_path / out).read_bytes() == before
