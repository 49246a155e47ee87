"""`--declare` changes a target's declaration, and what a run prints carries the change."""

import shlex

import pytest
from python_support import assert_clean, fuzz, write

IGNORES_LOG = """
@kernfuzz.target("softmax", framework="numpy", excludes=[["log"]])
def mine(x, log): return softmax(x)
"""


def shown(kernfuzz, target, *changes):
    result = kernfuzz("targets", target, *(f"--declare={change}" for change in changes))
    assert result.returncode == 0, result.stderr
    return " ".join(result.stdout.split())


@pytest.mark.parametrize(
    ("changes", "text"),
    [
        (["precision.products=input"], "products input"),
        (
            ["precision.exp=1e-4", "precision.lanes=2"],
            "lanes 2; products fp32",
        ),
        (["precision.lanes=2", "precision.lanes="], "lanes 8"),
        (["sizes.width=64,128"], "width 64 or 128"),
        (["sizes.width=64", "sizes.width+=32"], "width 32 or 64"),
        (["sizes.width=64", "sizes.width.max=9"], "width up to 9"),
        (['sizes={"rows": {"multiple_of": 4}}'], "rows in steps of 4"),
        (["takes=log", "takes+=strides,mask", "takes-=log"], "takes: strides, mask outputs"),
        (["dtypes=bf16", "backward=false"], "softmax; bf16; forward only"),
        (["excludes+=log,mask", "excludes+=fp16"], "excludes: log with mask; fp16"),
        (["options.tile=8", "versions.mine=1.0"], "options: tile 8 "),
        (["conventions.lse_base=2", "conventions.mask=additive,blocked"], "additive or blocked"),
        (["preset=transformers"], "products input; scores input; exp 0; empty_row undefined"),
        (
            ["precision.products=fp32", "preset=transformers"],
            "products fp32; scores input",
        ),
    ],
)
def test_a_change_is_part_of_the_declaration(kernfuzz, changes, text):
    assert text in shown(kernfuzz, "cpu.softmax", *changes)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("precision", "must be KEY=VALUE"),
        ("precision..lanes=1", "its key must be like"),
        ("precision.product=input", "products"),
        ("precision.exp=0.5", "from 0 to 0.1"),
        ("takes+=stride", "strides"),
        ("takes-=window", 'has no "window"'),
        ("sizes.width+=3", "give the whole value"),
        ("sizes.widht=", "cannot be taken out"),
        ("sizes.width=0", "a size of 1 or more"),
        ("sizes={", "cpu.softmax"),
        ("preset=torch", "transformers"),
        ("op=rms_norm", "only the target itself"),
        ("devices=gpu", "use --device"),
    ],
)
def test_a_bad_change_is_bad_input(kernfuzz, change, cause):
    result = kernfuzz("targets", "cpu.softmax", "--declare", change)
    assert result.returncode == 2
    assert "--declare" in result.stderr
    assert cause in result.stderr


def test_how_a_python_function_is_called_cannot_be_changed(kernfuzz, tmp_path):
    result = kernfuzz("targets", write(tmp_path, IGNORES_LOG), "--declare", "in_place.out=x")
    assert result.returncode == 2
    assert "as its decorator says" in result.stderr


def test_the_commands_of_a_finding_carry_the_change(kernfuzz, tmp_path):
    file = write(tmp_path, IGNORES_LOG)
    assert_clean(fuzz(kernfuzz, file))
    lines = fuzz(kernfuzz, file, "--declare", "excludes=[]").stdout.splitlines()
    replay, export = (
        shlex.split(line[line.index(f" {name} mine.py") :])
        for name in ("replay", "export")
        for line in [next(line for line in lines if f" {name} mine.py" in line)]
    )
    assert replay[-2:] == ["--declare", "excludes=[]"]
    assert kernfuzz(*replay).returncode == 1
    assert kernfuzz(*replay[:-2]).returncode == 3
    assert "excludes=[]" in export
    assert kernfuzz(*export).returncode == 0
