"""FlashInfer, built by its own JIT, on the emulator. One test, so that one cache serves it all."""

import json

import pytest
from python_support import assert_clean, framework, fuzz, write

pytestmark = pytest.mark.nightly

SCRIPT = """
    import flashinfer
    import torch

    torch.manual_seed(0)
    q, k, v = (torch.randn(*shape, 64).half() for shape in [(5, 4), (70, 2), (70, 2)])
    out = flashinfer.single_prefill_with_kv_cache(q.cuda(), k.cuda(), v.cuda())
    by_head = (tensor.float().transpose(0, 1) for tensor in (q, k, v))
    right = torch.nn.functional.scaled_dot_product_attention(*by_head, enable_gqa=True)
    torch.testing.assert_close(out.cpu().float(), right.transpose(0, 1), atol=2e-3, rtol=0)
"""


def prefill_case(folder, **params):
    shapes = {"q": [1, 4, 5, 64], "k": [1, 2, 70, 64], "v": [1, 2, 70, 64]}
    tensors = {name: {"shape": shape} for name, shape in shapes.items()}
    case = {"format": 1, "op": "attention", "dtype": "fp16", "params": params, "tensors": tensors}
    (folder / "case.json").write_text(json.dumps(case))
    return "case.json"


def test_its_real_faults_fail_and_its_harmless_race_does_not(kernfuzz, tmp_path):
    python = framework("torch-pypi")
    result = kernfuzz("emulate", "--", python, write(tmp_path, SCRIPT, prelude=""))
    assert result.returncode == 0, result.stderr
    assert "not a failure, race" in result.stderr

    def replay(**params):
        case = prefill_case(tmp_path, **params)
        return kernfuzz("replay", "flashinfer.prefill.single", case, "--python", python)

    result = replay(causal="bottom_right")
    assert_clean(result)
    assert result.report["targets"][0]["harmless_races"]
    assert [f["check"] for f in replay(scale=0).report["findings"]] == ["non_finite"]

    # Each length of vector has a line of its own in the library's helper for loads.
    options = ["--python", python, "--size=width=1-64", "--without=residual"]
    findings = fuzz(kernfuzz, "flashinfer.rms_norm.cuda", *options, cases=300).report["findings"]
    assert {finding["site"]["kind"] for finding in findings} == {"misaligned"}
    lines = [finding["site"]["kernel_line"] for finding in findings]
    assert len(lines) == len(set(lines))
