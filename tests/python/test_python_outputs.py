"""Outputs besides `out`, and results in place. One command tests many targets at once."""

import json
import sys
from importlib.util import find_spec

import pytest
from python_support import EXAMPLES, framework, fuzz, outputs_of, run_python, write

needs_torch = pytest.mark.skipif(find_spec("torch") is None, reason="no PyTorch")

PRELUDE = """
import functools, kernfuzz, torch

fused = functools.partial(
    kernfuzz.target, "rms_norm", outputs=["residual_out"], dtypes=["fp32", "bf16", "fp16"],
    takes=["strides"], sizes={"rows": {"max": 40}, "width": {"max": 100}})
OVER_INPUTS = {"out": "x", "residual_out": "residual"}

def norm(rows, weight):
    rows = rows.float()
    return rows * torch.rsqrt(rows.square().mean(-1, keepdim=True) + 1e-5) * weight.float()

def add_in_place(x, residual, weight):
    residual += x
    x.copy_(norm(residual, weight))

def with_own_backward(finish):
    class Fused(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, residual, weight):
            ctx.save_for_backward(x + residual, weight)
            return norm(x + residual, weight), x + residual

        @staticmethod
        def backward(ctx, grad_out, grad_sum):
            rows, weight = (t.float().detach().requires_grad_() for t in ctx.saved_tensors)
            with torch.enable_grad():
                out = norm(rows, weight)
            pull = lambda g: torch.autograd.grad(out, [rows, weight], g.float(), retain_graph=True)
            grad_weight = pull(grad_out)[1]
            grad_x = finish(lambda g: pull(g)[0], grad_out, grad_sum)
            return grad_x, grad_x, grad_weight

    def function(x, residual, weight):
        out, total = Fused.apply(x, residual, weight)
        return out, total
    return function
"""


def findings_of(kernfuzz, tmp_path, source, *options, prelude=PRELUDE, cases=60):
    """By the target's name. Every target without one must have been judged."""
    options = options or ["--python", sys.executable, "--device", "cpu"]
    result = fuzz(kernfuzz, write(tmp_path, source, prelude=prelude), *options, cases=cases)
    assert result.returncode in (0, 1), result.stdout + result.stderr
    findings = {}
    for finding in result.report["findings"]:
        findings.setdefault(finding["target"], []).append(finding)
    for target in result.report["targets"]:
        assert target["target"] in findings or target["judged"] >= 0.8 * cases, target
    return {name.rpartition(":")[2]: found for name, found in findings.items()}


def symptoms(findings):
    return {(finding["check"], output) for finding in findings for output in outputs_of(finding)}


@needs_torch
def test_a_fused_add_is_judged_on_each_output_and_gradient(kernfuzz, tmp_path):
    source = f"""
        import sys
        sys.path.append({str(EXAMPLES)!r})
        from fused_add_rms_norm import my_fused_add_rms_norm

        @kernfuzz.target("layer_norm", outputs=["rstd", "mean", "residual_out"])
        def statistics(x, residual=None):
            rows = x if residual is None else x + residual
            mean = rows.mean(-1, keepdim=True)
            rstd = ((rows - mean).square().mean(-1) + 1e-5).rsqrt()
            return (rows - mean) * rstd[:, None], None if residual is None else rows, mean, rstd

        @fused(outputs=None)
        def undeclared_key(x, weight):
            return {{"out": norm(x, weight), "rstd": torch.ones(3)}}

        @fused(outputs=["rstd"])
        def wrong_rstd(x, weight):
            return norm(x, weight), torch.ones(len(x), 1)

        @fused()
        def old_residual(x, residual, weight):
            return norm(x + residual, weight), residual

        @fused()
        def detached_residual(x, residual, weight):
            return norm(x + residual, weight), (x + residual).detach()

        fused(name="added_after")(with_own_backward(lambda pull, g, skip: pull(g) + skip))
        fused(name="added_before")(with_own_backward(lambda pull, g, skip: pull(g + skip)))
    """
    findings = findings_of(kernfuzz, tmp_path, source)
    assert set(findings) == {"wrong_rstd", "old_residual", "detached_residual", "added_before"}
    assert symptoms(findings["wrong_rstd"]) == {("mismatch", "rstd")}
    assert ("mismatch", "residual_out") in symptoms(findings["old_residual"])
    for name in ("detached_residual", "added_before"):
        assert {output for _, output in symptoms(findings[name])} <= {"grad_x", "grad_residual"}
        assert all("grad_residual_out" in finding["needs"] for finding in findings[name])


@needs_torch
def test_results_in_place_are_judged_where_they_are_declared(kernfuzz, tmp_path):
    source = """
        @fused(in_place=OVER_INPUTS)
        def returns_none(x, residual, weight):
            residual += x
            x.copy_(norm(residual.clone(), weight))

        @fused(in_place=OVER_INPUTS, backward=False, takes=["inference", "zero_size", "offsets"])
        def returns_its_inputs(x, residual, weight):
            add_in_place(x, residual, weight)
            return x, residual

        @fused(backward=False, takes=[])  # PyTorch would not write over a stride of 0
        def undeclared(x, residual, weight):
            add_in_place(x, residual, weight)
            return x, residual

        @fused(in_place=OVER_INPUTS, backward=False)
        def elsewhere(x, residual, weight):
            return norm(x + residual, weight).to(x.dtype), residual.add_(x)

        @fused(in_place=OVER_INPUTS, backward=False)
        def keeps_the_residual(x, residual, weight):
            x.copy_(norm(x + residual, weight))

        over_grad_out = with_own_backward(lambda pull, g, skip: g.copy_(pull(g) + skip))
        apart = with_own_backward(lambda pull, g, skip: pull(g) + skip)
        fp32 = functools.partial(fused, dtypes="fp32")
        fp32(name="gradient", in_place={"grad_x": "grad_out"})(over_grad_out)
        fp32(name="undeclared_gradient", takes=[])(over_grad_out)
        fp32(name="gradient_elsewhere", in_place={"grad_x": "grad_out"})(apart)
    """
    findings = findings_of(kernfuzz, tmp_path, source)
    assert {name: symptoms(found) for name, found in findings.items()} == {
        "undeclared": {("input_modified", "x"), ("input_modified", "residual")},
        "undeclared_gradient": {("input_modified", "grad_out")},
        "keeps_the_residual": {("mismatch", "residual_out")},
        "elsewhere": {("crash", "")},
        "gradient_elsewhere": {("crash", "")},
    }
    assert "out is written in place over x, but" in findings["elsewhere"][0]["detail"]
    assert "over grad_out, but gave grad_x in" in findings["gradient_elsewhere"][0]["detail"]


def test_numpy_writes_in_place_in_its_own_layout(kernfuzz, tmp_path):
    source = """
        target = functools.partial(
            kernfuzz.target, "group_norm", framework="numpy", layout="channels_last",
            takes=["strides"], outputs=["mean"], in_place={"out": "x"})

        def normalised(x, groups):
            rows = x.astype(float).reshape(len(x), -1, groups, x.shape[-1] // groups)
            mean = rows.mean((1, 3), keepdims=True)
            out = (rows - mean) / np.sqrt(rows.var((1, 3), keepdims=True) + 1e-5)
            return out.reshape(x.shape), mean[:, 0]

        @target()
        def right(x, groups):
            x[...], mean = normalised(x, groups)
            return {"mean": mean}

        target(name="elsewhere")(normalised)
    """
    prelude = "import functools, kernfuzz, numpy as np\n"
    findings = findings_of(kernfuzz, tmp_path, source, prelude=prelude, cases=200)
    assert set(findings) == {"elsewhere"}
    assert "but gave out in other memory" in findings["elsewhere"][0]["detail"]


@pytest.mark.nightly
def test_jax_takes_every_upstream_gradient(kernfuzz, tmp_path):
    source = """
        target = kernfuzz.target("rms_norm", framework="jax", outputs=["residual_out", "rstd"],
                                 sizes={"rows": 2, "width": 3})

        @target
        def right(x, residual):
            rstd = jax.lax.rsqrt(((x + residual) ** 2).mean(-1, keepdims=True) + 1e-5)
            return (x + residual) * rstd, x + residual, rstd

        @target
        def detached(x, residual):
            out, total, rstd = right(x, residual)
            return out, jax.lax.stop_gradient(total), rstd
    """
    options = ["--python", framework("jax")]
    prelude = "import jax, kernfuzz\n"
    findings = findings_of(kernfuzz, tmp_path, source, *options, prelude=prelude, cases=10)
    assert set(findings) == {"detached"}
    assert "grad_residual_out" in findings["detached"][0]["needs"]


@needs_torch
def test_a_direct_call_gives_each_output_and_names_what_is_wrong(tmp_path):
    source = """
        import pytest

        def run(target, **values):
            tensors = {n: {"shape": list(torch.tensor(v).shape), "values": v}
                       for n, v in values.items()}
            case = {"op": "rms_norm", "dtype": "bf16", "tensors": tensors}
            return {n: a.ravel().tolist() for n, a in kernfuzz.call(target, case).items()}

        inputs = {"x": [[1, -1]], "residual": [[2, -2]], "weight": [1, 2]}
        forward = {"out": [1, -2], "residual_out": [3, -3]}
        mine = fused(in_place=OVER_INPUTS)(add_in_place)
        assert run(mine, **inputs) == forward
        results = run(mine, **inputs, grad_out=[[0, 0]], grad_residual_out=[[5, 7]])
        gradients = {"grad_x": [5, 7], "grad_residual": [5, 7], "grad_weight": [0, 0]}
        assert results == {**forward, **gradients}
        assert run(mine, **inputs, grad_out=[[0, 0]])["grad_x"] == [0, 0]

        @fused(in_place=OVER_INPUTS)
        def bare_kernel(x, residual, weight):
            add_in_place(x.detach(), residual.detach(), weight.detach())

        with pytest.raises(kernfuzz.Refusal, match="declare backward=False"):
            run(bare_kernel, **inputs, grad_out=[[1, 1]])
        with pytest.raises(ValueError, match="wieght"):
            run(mine, x=[[1]], wieght=[1])
        with pytest.raises(kernfuzz.TargetError, match="grad_y"):
            run(fused(in_place={"grad_y": "x"})(lambda x, residual: x), x=[[1]])
    """
    result = run_python(tmp_path, write(tmp_path, source, prelude=PRELUDE))
    assert result.returncode == 0, result.stderr


def test_every_op_can_be_declared_by_the_names_that_the_program_lists(kernfuzz, tmp_path):
    ops = json.loads(kernfuzz("ops", "--json").stdout)["ops"]
    source = ""
    for op in ops:
        names = ", ".join(f"{row['name']}=None" for row in op["inputs"] + op["params"])
        outputs = [row["name"] for row in op["outputs"]]
        source += f"@kernfuzz.target({op['name']!r}, framework='numpy', outputs={outputs})\n"
        source += f"def my_{op['name']}({names}): ...\n"
    result = kernfuzz("targets", write(tmp_path, source))
    assert result.returncode == 0, result.stderr
    for op in ops:
        assert f"mine.py:my_{op['name']}" in result.stdout
        assert ", ".join(row["name"] for row in op["outputs"]) in result.stdout
    text = kernfuzz("ops", "rms_norm").stdout
    assert "residual_out: the dtype of residual; if declared; needs residual" in text
    assert "eps: number; by default 1e-05" in text
    assert "attention" not in text
