"""`kernfuzz capture -- COMMAND`, and the shapes file that `fuzz` and `verify` read."""

import json
import sys

import pytest
from conftest import PROGRAM
from python_support import write

NORM = {"op": "layer_norm", "dtype": "fp32", "sizes": {"rows": 3, "width": 1237}}
ONLY_WRONG_AT_1237 = """
    @target
    def right(x): return softmax(x)

    @target
    def wrong(x): return softmax(x) * (2 if x.shape[-1] == 1237 else 1)
    """


def write_shapes(folder, *shapes):
    (folder / "shapes.json").write_text(json.dumps({"format": 1, "shapes": shapes}))
    return ["--shapes", "shapes.json", "--cases", 4, "--seed", 1, "--jobs", 1]


@pytest.mark.parametrize(("own", "code"), [(0, 3), (7, 7)])
def test_a_command_in_which_nothing_is_watched_does_not_pass(kernfuzz, own, code):
    script = f"import sys; print('numpy' in sys.modules); sys.exit({own})"
    result = kernfuzz("capture", "--", sys.executable, "-c", script)
    assert (result.returncode, result.stdout) == (code, "False\n")
    assert "no call was watched" in result.stderr


def test_a_missing_program_and_a_bad_folder_are_bad_input(kernfuzz, tmp_path):
    (tmp_path / "file").touch()
    assert kernfuzz("capture", "--", "./missing").returncode == 2
    assert kernfuzz("capture", "--out", "file/x", "--", "true").returncode == 2


@pytest.mark.parametrize("order", [("capture", "emulate"), ("emulate", "capture")])
def test_it_goes_with_emulate_and_with_the_users_sitecustomize(
    kernfuzz, tmp_path, monkeypatch, order
):
    write(tmp_path, "print('mine')", "site/sitecustomize.py", prelude="")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    script = "import sys, kernfuzz; print('_kernfuzz' in sys.modules)"
    result = kernfuzz(order[0], "--", PROGRAM, order[1], "--", sys.executable, "-c", script)
    assert result.stdout == "mine\nTrue\n", result.stderr


def test_fuzz_and_verify_reach_a_fault_that_only_a_recorded_shape_has(kernfuzz, tmp_path):
    file = write(tmp_path, ONLY_WRONG_AT_1237)
    aimed = write_shapes(tmp_path, NORM, {**NORM, "op": "softmax"})
    sides = ["--before", f"{file}:right", "--after", f"{file}:wrong", "--no-speed"]
    assert kernfuzz("verify", *sides, *aimed).returncode == 1
    assert kernfuzz("verify", *sides, *aimed[2:]).returncode == 0
    assert kernfuzz("fuzz", f"{file}:wrong", *aimed).returncode == 1


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        ({"dtype": "bf16"}, "it does not take that dtype"),
        ({"with": ["gate"]}, "it does not take gate"),
    ],
)
def test_a_shape_that_the_target_does_not_take_is_untested(kernfuzz, tmp_path, other, reason):
    aimed = write_shapes(tmp_path, NORM, {**NORM, **other})
    result = kernfuzz("fuzz", "cpu.layer_norm", "--declare=dtypes=fp32", *aimed)
    assert (result.returncode, result.report["judged"]) == (3, 4)
    assert reason in result.report["untested"][0]
    assert "no recorded shape is for cpu.softmax" in kernfuzz("fuzz", "cpu.softmax", *aimed).stderr


@pytest.mark.parametrize(
    ("change", "place"),
    [
        ({"op": "conv"}, "shapes[0].op"),
        ({"sizes": {"keys": 3}}, "keys"),
        ({"sizes": {"rows": 0}}, "shapes[0].sizes.rows"),
        ({"with": ["causal"]}, "shapes[0].with[0]"),
    ],
)
def test_a_bad_shapes_file_is_named_with_the_place(kernfuzz, tmp_path, change, place):
    result = kernfuzz("fuzz", "cpu.layer_norm", *write_shapes(tmp_path, {**NORM, **change}))
    assert result.returncode == 2
    assert "shapes.json: " in result.stderr
    assert place in result.stderr
