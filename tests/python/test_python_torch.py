"""PyTorch functions as targets. Each command imports PyTorch, so a test covers several at once."""

import json
import sys
from importlib.util import find_spec

import pytest
from conftest import CORPUS
from python_support import (
    EXAMPLES,
    assert_clean,
    assert_finds_the_empty_row_nan,
    assert_finds_the_unwritten_gradient,
    fuzz,
    outputs_of,
    run_python,
    write,
    write_case,
)

pytestmark = pytest.mark.skipif(find_spec("torch") is None, reason="no PyTorch")

PRELUDE = "import kernfuzz, torch\nfrom torch.nn import functional as F\n"
ON_CPU = ["--python", sys.executable, "--device", "cpu"]


def test_the_targets_that_a_file_imports_are_run(kernfuzz, tmp_path):
    assert kernfuzz("new", "softmax", "--lang", "python", "--out", "written.py").returncode == 0
    imports = ["from written import my_softmax"]
    imports.append(f"sys.path.append({str(EXAMPLES)!r})\nfrom packed_attention import fixed")
    result = fuzz(
        kernfuzz, write(tmp_path, "\n".join(imports), prelude="import sys\n"), *ON_CPU, cases=150
    )
    assert_clean(result, judged=135)
    assert len(result.report["targets"]) == 2
    assert kernfuzz("new", "softmax", "--lang", "python", "--out", "a.cpp").returncode == 2


def test_gradients_left_in_empty_memory_are_found(kernfuzz):
    assert_finds_the_unwritten_gradient(kernfuzz, 0, *ON_CPU)


@pytest.mark.parametrize("symbol", ["no_such_flag", "FLAGS_caffe2_report_cpu_memory_usage"])
def test_nothing_passes_if_new_memory_cannot_be_poisoned(kernfuzz, tmp_path, symbol):
    source = f"""
        from kernfuzz._frameworks import torch_memory
        torch_memory._FILL_FLAG_SYMBOL = "{symbol}"

        @kernfuzz.target("softmax", backward=False)
        def mine(x):
            return x.softmax(-1)
    """
    target = write(tmp_path, source, prelude=PRELUDE)
    result = kernfuzz("replay", target, write_case(tmp_path), *ON_CPU)
    assert result.returncode == 3, result.stdout + result.stderr
    assert "cannot be made to poison new memory" in result.stdout + result.stderr


@pytest.mark.nightly
def test_the_empty_row_nan_in_mha_is_found(kernfuzz, tmp_path):
    assert_finds_the_empty_row_nan(kernfuzz, tmp_path, *ON_CPU)


def test_sound_ready_made_targets_raise_no_alarm(kernfuzz):
    result = fuzz(kernfuzz, "pytorch.sdpa.math", "pytorch.rms_norm", *ON_CPU, cases=200)
    assert all(target["judged"] >= 190 for target in result.report["targets"])
    # SDPA's one fault here is that it takes a call with no KV head.
    (finding,) = result.report["findings"]
    assert (finding["check"], "at least one head" in finding["detail"]) == ("validates", True)


def test_the_fast_path_of_mha_fails_on_an_empty_row_and_on_nothing_else(kernfuzz):
    (finding,) = fuzz(kernfuzz, "pytorch.mha.fast_path", *ON_CPU, cases=120).report["findings"]
    assert (finding["check"], finding["cause"]) == ("non_finite", "empty_row")


def test_ready_made_targets_that_cannot_run_are_reported(kernfuzz):
    listing = kernfuzz("targets", "pytorch.*", *ON_CPU).stdout
    assert "pytorch.varlen_attn is absent: it does not run on a CPU" in listing
    assert "pytorch.flex_attention  attention" in listing


@pytest.mark.nightly
def test_saved_findings_fail_through_python_too(kernfuzz):
    saved = {
        (
            record["target"].replace("torch.", "pytorch.", record["target"].startswith("torch.")),
            file,
        )
        for file in CORPUS.rglob("*.json")
        if (record := json.loads(file.read_text()).get("finding"))
        and "torch." in record["target"]
        and file.name != "mha-equal-inputs.json"  # only the C++ module has that one
    }
    saved |= {("pytorch.sdpa.jagged", file) for file in CORPUS.rglob("jagged-*.json")}
    saved |= {(f"pytorch.{file.parent.name}", file) for file in CORPUS.rglob("fp32-bias-*.json")}
    result = kernfuzz("replay", "pytorch.[!f]*", *sorted({file for _, file in saved}), *ON_CPU)
    found = {(finding["target"], finding["case"]) for finding in result.report["findings"]}
    assert len(saved) > 10
    assert {(target, str(file)) for target, file in saved} <= found


def test_modules_strides_and_missing_gradients(kernfuzz, tmp_path):
    source = """
        def module_for(x, eps):
            return torch.nn.RMSNorm(x.shape[-1], eps)

        @kernfuzz.target("rms_norm")
        def shared(x, weight, eps):
            module = module_for(x, eps)
            module.weight = torch.nn.Parameter(weight)
            return module(x)

        @kernfuzz.target("rms_norm")
        def copied(x, weight, eps):
            module = module_for(x, eps)
            module.weight.data.copy_(weight)
            return module(x)

        gate = torch.nn.ParameterDict({"level": torch.nn.Parameter(torch.zeros(()))})

        @kernfuzz.target("rms_norm")
        def bad_parameter(x, eps):
            return F.rms_norm(x, x.shape[-1:], eps=eps) + gate["level"].sqrt() * 0

        @kernfuzz.target("rms_norm", dtypes=["bf16"], takes=["strides"])
        def bad_stride(x, eps):
            assert x.dtype == torch.bfloat16
            return F.rms_norm(x.as_strided(x.shape, (x.shape[1], 1)), x.shape[-1:], eps=eps)

        @kernfuzz.target("rms_norm")
        def bad_gradient(x, weight, eps):
            return F.rms_norm(x, x.shape[-1:], weight.detach(), eps)

        @kernfuzz.target("rms_norm")
        def no_gradient(x, eps):
            return F.rms_norm(x.detach(), x.shape[-1:], eps=eps)
    """
    result = fuzz(kernfuzz, write(tmp_path, source, prelude=PRELUDE), *ON_CPU)
    findings = {f["target"].removeprefix("mine.py:"): f for f in result.report["findings"]}
    assert set(findings) == {"bad_parameter", "bad_stride", "bad_gradient"}
    assert "grad_level" in outputs_of(findings["bad_parameter"])
    assert "strides" in findings["bad_stride"]["needs"]
    assert findings["bad_gradient"]["output"] == "grad_weight"
    assert "declare backward=False" in result.stdout


def test_a_direct_call_and_what_a_gpu_would_be_given(tmp_path):
    source = """
        import numpy as np
        from unittest import mock
        from kernfuzz._direct import _buffer
        from kernfuzz._frameworks.torch_memory import DeviceInput, copied_whole

        ones = {"shape": [1, 1, 2, 1], "values": [1, 1]}
        tensors = {"q": ones, "k": ones, "v": {**ones, "values": [1, 3]}, "grad_out": ones}
        case = {"op": "attention", "dtype": "bf16", "tensors": tensors}
        case["params"] = {"causal": "top_left"}
        results = kernfuzz.call("pytorch.sdpa", case, device="cpu")
        assert results["out"].ravel().tolist() == [1, 2]
        assert results["grad_v"].ravel().tolist() == [1.5, 0.5]

        fused = torch._native_multi_head_attention
        with mock.patch("torch._native_multi_head_attention", wraps=fused) as spy:
            results = kernfuzz.call("pytorch.mha.fast_path", {**case, "dtype": "fp32"}, "cpu")
        assert spy.call_count == 1
        assert results["out"].ravel().tolist() == [1, 2]

        # A copy on the CPU stands for one on a GPU.
        for stride in (5, 1 << 28):
            buffer = _buffer(np.array([[1.0, 2], [3, 4]]), "fp16", (stride, 2), 3)
            copy = DeviceInput(buffer, "cpu", False)
            assert copy.tensor.tolist() == [[1, 2], [3, 4]]
            assert (copy.tensor.stride(), copy.tensor.storage_offset()) == ((stride, 2), 3)
            copy.tensor[1, 1] = 7
            assert buffer.array()[1, 1] == 4
            copy.copy_back()
            assert buffer.array()[1, 1] == 7
        buffer = _buffer(np.array([[1.0, 2], [3, 4]]), "fp16", (5, 2), 3)
        exact = DeviceInput(buffer, "cpu", False, exact=True)
        assert exact._pair[1].nbytes == 2 * (3 + 5 + 2 + 1)
        assert copied_whole(exact.tensor).tolist() == [[1, 2], [3, 4]]
    """
    result = run_python(tmp_path, write(tmp_path, source, prelude=PRELUDE))
    assert result.returncode == 0, result.stderr
