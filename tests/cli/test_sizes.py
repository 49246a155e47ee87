"""Aiming `fuzz`, and cases of real sizes."""

import json
import os
import subprocess

import pytest
from conftest import BUILD, PROGRAM

pytestmark = pytest.mark.skipif(
    not (BUILD / "lib/kernfuzz/cpu.so").exists(), reason="this build has no cpu.* targets"
)


def attention_file(path, heads, queries, keys, head_dim):
    lengths = {"q": queries, "k": keys, "v": keys}
    tensors = {name: {"shape": [1, heads, n, head_dim]} for name, n in lengths.items()}
    path.write_text(
        json.dumps({"format": 1, "op": "attention", "dtype": "bf16", "tensors": tensors})
    )
    return path


def test_every_case_has_the_shape_that_was_asked_for(kernfuzz):
    aim = ["--shape", "rows=3, width=50", "--with", "backward,weight"]
    aim += ["--without", "bias,residual,mod_scale,mod_shift,some_gradients"]
    result = kernfuzz("fuzz", "cpu.rms_norm", "--cases", 100, "--seed", 1, *aim)
    assert result.returncode == 0
    # out, rstd, grad_x and grad_weight
    assert result.report["targets"][0]["elements"] == 100 * (150 + 3 + 150 + 50)


def test_a_finding_is_shrunk_past_the_sizes_that_were_asked_for(kernfuzz, tmp_path):
    aim = ["--dtype", "bf16", "--size", "width=1000-1024", "--size", "rows=2,4"]
    result = kernfuzz("fuzz", "faulty.one_pass_variance", "--cases", 60, "--seed", 1, *aim)
    saved = json.loads((tmp_path / result.report["findings"][0]["case"]).read_text())
    original = saved["finding"]["original"]
    assert original["dtype"] == "bf16"
    assert 1000 <= original["tensors"]["x"]["shape"][1] <= 1024
    assert saved["tensors"]["x"]["shape"][1] < 1000


def test_a_target_that_has_none_of_the_shapes_is_left_out_aloud(kernfuzz):
    shape = "heads=4,kv_heads=2,queries=9,head_dim=8"
    result = kernfuzz("fuzz", "cpu.attention", "cpu.softmax", "--cases", 20, "--shape", shape)
    assert result.returncode == 0
    assert [target["target"] for target in result.report["targets"]] == ["cpu.attention"]
    assert "leaving out cpu.softmax: --shape: none has only the axes of softmax" in result.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--dtype", "bfloat16"], '"bfloat16" is not fp32, fp16 or bf16'),
        (["--size", "key=3"], '"key" is not an axis; they are batch'),
        (["--size", "width=3"], "cpu.attention has no axis width"),
        (["--size", "keys=9-3"], "the range 9-3 is empty"),
        (["--size", "keys=4k"], '"4k" is not a size'),
        (["--size", "keys="], '"" is not a size'),
        (["--shape", "1x2x3"], '"1x2x3" is not AXIS=N'),
        (["--shape", "heads=6,kv_heads=4"], "the 6 heads are not kv_heads times"),
        (["--shape", "batch=64,heads=64,queries=8192,head_dim=128"], "holds at most 268435456"),
        (["--shape", "heads=32,queries=8192,head_dim=128", "--jobs", "1024"], "for 1,024 jobs"),
        (["--with", "casual"], '"casual" is not a condition'),
        (["--with", "bias", "--without", "bias"], "bias is in --without too"),
        (["--dtype", "bf16", "--engine", "guided"], "guided does not go with --dtype"),
    ],
)
def test_an_aim_that_cannot_be_met_is_refused(kernfuzz, options, message):
    result = kernfuzz("fuzz", "cpu.attention", "--cases", 1, *options)
    assert result.returncode == 2
    assert message in result.stderr


def test_a_sampled_case_reports_the_share_that_was_judged(kernfuzz, tmp_path):
    case = attention_file(tmp_path / "case.json", 8, 300, 300, 8)
    result = kernfuzz("replay", "cpu.attention", case, "--sample-above", 100_000)
    assert result.returncode == 0
    tally = result.report["targets"][0]
    total = 8 * 300 * (4 * 8 + 1)
    assert (tally["sampled"], tally["judged"]) == (1, 1)
    assert tally["sampled_elements"] + tally["skipped_elements"] == total
    assert 1 / 8 < tally["sampled_elements"] / total < 1 / 2
    assert f"sampled 1 large case: {tally['sampled_elements'] / total:.1%}" in result.stdout


def test_sampling_raises_no_false_alarm(kernfuzz):
    options = ["--cases", 600, "--seed", 1, "--sample-above", 200]
    result = kernfuzz("fuzz", "cpu.attention", *options)
    assert result.returncode == 0
    assert result.report["targets"][0]["sampled"] > 100


def test_memory_does_not_grow_with_the_scores(tmp_path):
    case = attention_file(tmp_path / "case.json", 1, 6000, 6000, 8)
    process = subprocess.Popen([PROGRAM, "show", case], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    # A float for each score would be 137 MiB.
    assert usage.ru_maxrss < 80 * 1024


def test_a_case_past_the_limit_is_refused_before_it_is_filled(kernfuzz, tmp_path):
    case = attention_file(tmp_path / "case.json", 1, 1 << 20, 1 << 20, 16)
    result = kernfuzz("replay", "cpu.attention", case)
    assert result.returncode == 2
    assert "scores x (D + Dv) must not exceed 2^44" in result.stderr
