"""PyTorch built with CUDA, on the emulator: conda-forge's, which has PTX, and a wheel with none."""

import pytest
from conftest import LARGE_CASE, ROOT
from python_support import EXAMPLES, assert_clean, framework, fuzz, run_python, write, write_case

pytestmark = pytest.mark.nightly
either_pytorch = pytest.mark.parametrize("name", ["torch-cuda", "torch-pypi"])
PRELUDE = "import os, sys, kernfuzz, torch\nimport torch.nn.functional as F\n"

MODEL = """
    from torch.nn.attention.varlen import varlen_attn

    torch.manual_seed(0)
    tokens = 24 + int(sys.argv[1])
    project = torch.nn.Linear(32, 3 * 32, device="cuda", dtype=torch.bfloat16)
    x = torch.randn(tokens, 32, device="cuda", dtype=torch.bfloat16)
    q, k, v = project(x).view(tokens, 3, 2, 16).unbind(1)
    ends = torch.tensor([0, 8, 24], device="cuda", dtype=torch.int32)
    varlen_attn(q, k, v, ends, ends, 16, 16)[:24].float().square().sum().backward()
    print(project.weight.grad.cpu().isnan().any().item())
    """

# Each line takes another path through the operators on the host.
OPERATORS = """
    def compute(device):
        x = torch.linspace(-2, 3, 48).view(4, 12).to(device).requires_grad_()
        q = x.view(1, 2, 3, 8)
        grown, target = torch.empty(0, device=device), torch.zeros(4, 12, device=device)
        torch.add(x.detach(), 1, out=grown)
        target[:, ::2].add_(2).index_fill_(0, torch.tensor([1], device=device), 5)
        values = [grown, target, *x.max(1), (x > 1).nonzero(), torch.cat([x, x.t().t()]), x @ x.t()]
        values += [F.rms_norm(x, [12]), F.layer_norm(x, [12])]
        values += [F.scaled_dot_product_attention(q, q, q)]
        values += [x.half().softmax(-1, dtype=torch.float32), torch.arange(5, device=device)]
        sum(value.float().sin().sum() for value in values).backward()
        return [value.detach().cpu() for value in (*values, x.grad)]

    torch.testing.assert_close(compute("cuda"), compute("cpu"), atol=2e-3, rtol=2e-3)
    draws = []
    for seed in (1, 1, 2):
        torch.cuda.manual_seed(seed)
        draws.append(torch.rand(4, device="cuda").tolist())
    assert draws[0] == draws[1] != draws[2]
    """


def on_emulator(kernfuzz, name, *arguments, **options):
    return fuzz(kernfuzz, *arguments, "--python", framework(name), "--device=emulated", **options)


def test_ptx_for_another_gpu_does_not_stand_in_for_hoppers(kernfuzz):
    result = on_emulator(kernfuzz, "torch-cuda", "pytorch.layer_norm", "--arch=sm_90", cases=5)
    assert result.returncode == 3
    assert "no PTX for the emulated GPU" in result.stdout + result.stderr


def test_varlen_attn_is_emulated_unasked_and_leaves_spare_tokens_unwritten(kernfuzz):
    python = ["--python", framework("torch-cuda")]
    result = fuzz(kernfuzz, "pytorch.varlen_attn", *python, cases=300)
    (target,) = result.report["targets"]
    assert (target["device"], target["refused"]) == ("emulated", 0)
    assert any(
        f["check"] == "unwritten" and "grad_" in f["output"] and "spare_tokens" in f["needs"]
        for f in result.report["findings"]
    )
    assert kernfuzz("replay", "pytorch.varlen_attn", LARGE_CASE, *python).returncode == 1


@pytest.mark.parametrize(("spare", "code", "has_nan"), [(0, 0, "False"), (2, 1, "True")])
def test_spare_tokens_give_a_model_nan_gradients(kernfuzz, tmp_path, spare, code, has_nan):
    model = write(tmp_path, MODEL, prelude="import sys, torch\n")
    result = kernfuzz("emulate", "--", framework("torch-cuda"), model, spare)
    assert (result.returncode, result.stdout.strip()) == (code, has_nan), result.stderr
    assert "computed on the host, and not checked: cublas" in result.stderr


@either_pytorch
def test_operators_agree_with_the_cpus(kernfuzz, tmp_path, name):
    script = write(tmp_path, OPERATORS, prelude="import torch\nimport torch.nn.functional as F\n")
    result = kernfuzz("emulate", "--", framework(name), script)
    assert result.returncode == 0, result.stderr
    assert ("aten::" in result.stderr) == (name == "torch-pypi")


def test_its_sound_kernels_pass(kernfuzz):
    targets = ["pytorch.softmax", "pytorch.layer_norm", "pytorch.rms_norm"]
    assert_clean(on_emulator(kernfuzz, "torch-cuda", *targets, cases=300), judged=280)


def test_the_listed_faults_show_in_plain_pytorch(kernfuzz):
    script = ROOT / "tests/gpu/pytorch_faults.py"
    result = kernfuzz("emulate", "--", framework("torch-cuda"), script)
    assert result.returncode == 0, result.stderr
    assert "skipped" not in result.stderr


def test_no_host_substitute_is_judged_as_a_gpus_kernel(kernfuzz, tmp_path):
    source = """
        @kernfuzz.target("layer_norm")
        def mine(x, eps):
            return F.layer_norm(x, x.shape[1:], eps=eps)
        """
    for target in ("pytorch.layer_norm", write(tmp_path, source, prelude=PRELUDE)):
        result = on_emulator(kernfuzz, "torch-pypi", target, cases=10)
        assert result.returncode == 3
        assert "conda-forge's PyTorch for CUDA has PTX" in result.stdout + result.stderr


@either_pytorch
def test_a_triton_fault_has_its_line(kernfuzz, name):
    file, python = EXAMPLES / "triton_unmasked_tail.py", ["--python", framework(name)]
    assert_clean(fuzz(kernfuzz, f"{file}:fixed", *python, cases=8))
    findings = fuzz(kernfuzz, f"{file}:faulty", *python, cases=8).report["findings"]
    finding = next(f for f in findings if f["check"] == "out_of_bounds")
    assert finding["output"] == "v"
    assert "tl.load" in file.read_text().splitlines()[finding["site"]["line"] - 1]


def test_call_emulates_though_pytorch_is_imported(tmp_path):
    source = """
        params = {"cu_seqlens_q": [0, 1], "cu_seqlens_k": [0, 1]}
        tensors = {name: {"shape": [2, 1, 8], "values": [3] * 16} for name in "qkv"}
        case = {"op": "attention", "dtype": "fp16", "params": params, "tensors": tensors}
        print(kernfuzz.call("pytorch.varlen_attn", case)["out"][:, 0, 0], torch.cuda.is_available())
        """
    script = write(tmp_path, source, prelude=PRELUDE)
    result = run_python(tmp_path, script, python=framework("torch-cuda"))
    assert result.stdout == "[ 3. nan] False\n", result.stderr


def test_a_fault_that_aborts_is_reported_and_costs_no_import(kernfuzz, tmp_path):
    source = """
        with open("imports", "a") as log:
            log.write(".")
        ONE = torch.ones(1, device="cuda")

        @kernfuzz.target("softmax", devices="gpu", backward=False)
        def mine(x):
            if x.shape[0] == 3:
                try:
                    ONE[torch.tensor([5], device="cuda")].item()
                except RuntimeError:
                    os.abort()
            return x.softmax(-1) * ONE
        """
    file = write(tmp_path, source, prelude=PRELUDE)
    cases = [write_case(tmp_path, name=f"{rows}.json", x=[rows, 4]) for rows in (3, 4)]
    result = kernfuzz("replay", file, *cases, "--python", framework("torch-cuda"))
    (finding,) = result.report["findings"]
    assert (finding["site"]["kind"], result.report["targets"][0]["judged"]) == ("trap", 2)
    assert (tmp_path / "imports").read_text() == "."


@pytest.mark.parametrize("asks_on_import", [True, False])
def test_a_plain_target_stays_on_the_cpu_and_sees_no_gpu(kernfuzz, tmp_path, asks_on_import):
    source = f"""
        has_gpu = {asks_on_import} and torch.cuda.is_available()
        ONE = torch.ones(1, device="cuda" if has_gpu else "cpu")

        @kernfuzz.target("softmax", backward=False, conventions={{"empty_row": "undefined"}})
        def mine(x):
            assert not torch.cuda.is_available()
            return x.softmax(-1) * ONE
        """
    file = write(tmp_path, source, prelude=PRELUDE)
    result = fuzz(kernfuzz, file, "--python", framework("torch-pypi"), cases=10)
    assert_clean(result)
    assert result.report["targets"][0]["device"] == "cpu"


def test_results_are_written_in_place_over_cuda_tensors(kernfuzz, tmp_path):
    source = """
        target = kernfuzz.target(
            "rms_norm", dtypes=["fp32", "bf16"], takes=["strides"], outputs=["residual_out"],
            sizes={"rows": {"max": 20}, "width": {"max": 70}},
            in_place={"out": "x", "residual_out": "residual"})

        @target
        def right(x, residual, eps):
            assert x.is_cuda
            residual += x
            x.copy_(F.rms_norm(residual.float(), x.shape[-1:], eps=eps))

        @target
        def old_residual(x, residual, eps):
            x.copy_(F.rms_norm(x.float() + residual, x.shape[-1:], eps=eps))
    """
    result = on_emulator(kernfuzz, "torch-cuda", write(tmp_path, source, prelude=PRELUDE), cases=40)
    findings = {(f["target"], f["output"]) for f in result.report["findings"]}
    assert findings == {("mine.py:old_residual", "residual_out")}, result.stdout
    assert all(target["judged"] >= 35 for target in result.report["targets"])
