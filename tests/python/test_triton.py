"""Triton kernels with no GPU. Each command imports PyTorch, so a test covers several targets."""

import json
from importlib.util import find_spec
from pathlib import Path

import pytest
from conftest import OPS
from python_support import EXAMPLES, assert_clean, framework, fuzz, run_python, write, write_case

pytestmark = pytest.mark.skipif(find_spec("torch") is None, reason="no PyTorch")

WRAPPERS = Path(__file__).with_name("triton_wrappers.py")
ONE_PASS = EXAMPLES / "triton_one_pass_variance.py"
UNMASKED = EXAMPLES / "triton_unmasked_tail.py"
FUSED_ADD = EXAMPLES / "triton_fused_add_rms_norm.py"


@pytest.fixture(scope="module", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.mktemp("triton")))
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        yield


@pytest.fixture(params=["triton", pytest.param("triton-3.9", marks=pytest.mark.nightly)])
def python(request):
    return ["--python", framework(request.param)]


def by_name(items):
    return {item["target"].rpartition(":")[2]: item for item in items}


def line_of(finding, folder):
    lines = (folder / finding["site"]["file"]).read_text().splitlines()
    return lines[finding["site"]["line"] - 1].strip()


def test_the_examples_faults_are_found_and_their_corrections_pass(kernfuzz, tmp_path, python):
    source = f"""
        import sys
        sys.path.append({str(EXAMPLES)!r})
        import triton_one_pass_variance as norm, triton_unmasked_tail as attention

        # Each new class of widths is compiled.
        narrow = {{"sizes": {{"width": {{"min": 33, "max": 47}}}}, "backward": False}}
        kernfuzz.target("layer_norm", name="one_pass", **narrow)(norm.faulty)
        kernfuzz.target("layer_norm", name="centred", **narrow)(norm.fixed)
        narrow = {{"sizes": {{"head_dim": 32}}, "dtypes": "bf16", "backward": False}}
        kernfuzz.target("attention", name="unmasked", **narrow)(attention.faulty)
        kernfuzz.target("attention", name="masked", **narrow)(attention.fixed)
    """
    file = write(tmp_path, source, prelude="import kernfuzz\n")
    result = fuzz(kernfuzz, file, *python, cases=100)
    findings = by_name(result.report["findings"])
    assert set(findings) == {"one_pass", "unmasked"}, result.stdout + result.stderr
    assert "E[x^2] - mean^2" in result.stdout
    assert (findings["unmasked"]["check"], findings["unmasked"]["output"]) == ("out_of_bounds", "v")
    assert line_of(findings["unmasked"], tmp_path) == "value = tl.load(v + offsets)"
    for target in result.report["targets"]:
        assert (target["device"], target["judged"] >= 90) == ("emulated", True)
    assert by_name(result.report["targets"])["masked"]["specialisations"] == 1


def test_wrappers_run_unchanged_and_findings_name_lines_and_configurations(
    kernfuzz, tmp_path, python
):
    result = fuzz(kernfuzz, WRAPPERS, *python, cases=20)
    findings, targets = by_name(result.report["findings"]), by_name(result.report["targets"])
    assert set(findings) == {"bad_store", "bad_mask", "bad_configuration"}, result.stdout
    assert [name for name in targets if targets[name]["device"] == "cpu"] == ["without_triton"]
    assert all(target["judged"] >= 15 for target in targets.values())
    assert findings["bad_mask"]["check"] == "unwritten"
    assert "past the end of out" in findings["bad_store"]["detail"]
    assert line_of(findings["bad_store"], tmp_path).startswith("tl.store(out + row")
    assert findings["bad_configuration"]["needs"] == ["autotune.softmax=BLOCK=16"]
    case = json.loads((tmp_path / findings["bad_configuration"]["case"]).read_text())
    assert case["call"]["options"] == {"autotune.softmax": "BLOCK=16"}


@pytest.mark.nightly
def test_new_targets_and_ligers_give_right_values_in_a_direct_call(kernfuzz, tmp_path, python):
    for op in OPS:
        assert kernfuzz("new", op, "--lang", "triton", "--out", f"new_{op}.py").returncode == 0
    source = f"""
        def run(target, op, device=None, **values):
            tensors = {{n: {{"shape": np.shape(v), "values": v}} for n, v in values.items()}}
            params = {{"eps": 0}} if op.endswith("norm") else {{}}
            case = {{"op": op, "dtype": "bf16", "params": params, "tensors": tensors}}
            return {{n: a.ravel().tolist() for n, a in kernfuzz.call(target, case, device).items()}}

        ones, x = np.ones((1, 1, 2, 32)), [[3, -3]]
        v = ones * [[1], [3]]
        assert run("new_attention.py", "attention", q=ones, k=ones, v=v)["out"] == [2] * 64
        assert run("new_softmax.py", "softmax", x=[[7, 7]])["out"] == [0.5, 0.5]
        assert run("new_group_norm.py", "group_norm", x=x, weight=[1, 2])["out"] == [1, -2]
        assert run("new_rms_norm.py", "rms_norm", x=x, weight=[1, 2])["out"] == [1, -2]
        results = run("liger.rms_norm", "rms_norm", x=x, weight=[1, 2], grad_out=[[4, 8]])
        assert (results["out"], results["grad_weight"]) == ([1, -2], [4, -8])
        added = {{"x": [[1, -1]], "residual": [[2, -2]], "weight": [1, 2]}}
        sums = {{"out": [1, -2], "residual_out": [3, -3]}}
        assert run("{FUSED_ADD}", "rms_norm", **added) == sums
        upstream = {{"grad_out": [[0, 0]], "grad_residual_out": [[5, 7]]}}
        results = run("liger.fused_add_rms_norm", "rms_norm", **added, **upstream)
        assert results == dict(sums, grad_x=[5, 7], grad_residual=[5, 7], grad_weight=[0, 0])
        for target in ("new_layer_norm.py", "liger.layer_norm"):
            results = run(target, "layer_norm", x=x, weight=[1, 2], bias=[1, 1], grad_out=[[4, 8]])
            assert (results["out"], results["grad_weight"]) == ([2, -1], [4, -8])

        with pytest.raises(RuntimeError, match=r"out_of_bounds at .*triton_unmasked_tail.py:"):
            run("{UNMASKED}:faulty", "attention", q=ones, k=ones, v=v)
        with pytest.raises(kernfuzz.TargetError, match="does not run on a CPU"):
            run("new_softmax.py", "softmax", "cpu", x=[[7, 7]])
        assert not torch.cuda.is_available() and not torch.ones(1).is_cuda
    """
    file = write(tmp_path, source, prelude="import kernfuzz, numpy as np, pytest, torch\n")
    result = run_python(tmp_path, file, python=python[1])
    assert result.returncode == 0, result.stderr


@pytest.mark.nightly
def test_kernels_that_reading_does_not_find_are_still_tuned_and_replayed(kernfuzz, tmp_path):
    python = ["--python", framework("triton")]
    source = f"""
        sys.path.append({str(WRAPPERS.parent)!r})
        import triton_wrappers

        @triton_wrappers.target
        def hidden(x):
            return getattr(triton_wrappers, "bad_" + "configuration")(x)
    """
    file = write(tmp_path, source, prelude="import sys\n")
    (finding,) = fuzz(kernfuzz, file, *python, cases=20).report["findings"]
    assert (finding["device"], finding["needs"]) == ("emulated", ["autotune=1"])
    assert kernfuzz("replay", file, finding["case"], *python).returncode == 1
    case = write_case(tmp_path, x=[2, 20])
    assert kernfuzz("replay", file, case, *python).returncode == 0
    assert kernfuzz("replay", file, case, *python, "--device", "cpu").returncode == 3


@pytest.mark.nightly
@pytest.mark.parametrize("example", [ONE_PASS, UNMASKED], ids=lambda path: path.stem)
def test_the_corrections_pass_10000_cases(kernfuzz, example):
    python = ["--python", framework("triton")]
    assert fuzz(kernfuzz, f"{example}:faulty", *python, cases=200).returncode == 1
    assert_clean(fuzz(kernfuzz, f"{example}:fixed", *python, cases=10_000), judged=9_000)


@pytest.mark.nightly
def test_what_new_writes_and_liger_raise_no_alarm(kernfuzz, python):
    targets = [*(EXAMPLES / f"triton_{op}.py" for op in OPS), FUSED_ADD, "liger.*"]
    assert_clean(fuzz(kernfuzz, *targets, *python, cases=1000), judged=900)


@pytest.mark.nightly
def test_jobs_and_the_cache_change_no_case(kernfuzz):
    command = ["fuzz", f"{ONE_PASS}:faulty", "--python", framework("triton"), "--seed", 3]
    keys = ["judged", "failed", "elements", "specialisations"]
    runs = [kernfuzz(*command, "--cases", 400, "--jobs", jobs).report for jobs in (1, 2)]
    first, second = ([report["targets"][0][key] for key in keys] for report in runs)
    assert first == second
