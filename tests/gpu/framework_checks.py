"""LibTorch, PyTorch, JAX and Triton on a GPU."""

import re
import sys
from functools import partial

from workbench import ROOT, Check, Failed, Skipped, needs_module, require, symptoms

KNOWN = ROOT / "ci/known-gpu.json"
BUILD_PLUGIN = "torch.build"

# The number of cases for each. cuDNN, FlexAttention and JAX compile for most shapes.
PYTHON_TARGETS = {
    "pytorch.flex_attention": 4,
    "pytorch.sdpa.cudnn": 100,
    "pytorch.sdpa": 200,
    "jax.attention": 30,
    "jax.attention.cudnn": 20,
    "pytorch.sdpa.flash": 1000,
    "pytorch.sdpa.efficient": 1000,
    "pytorch.varlen_attn": 1000,
    "pytorch.sdpa.jagged": 100,
    "pytorch.sdpa.math": 1000,
    "pytorch.mha": 500,
    "pytorch.mha.fast_path": 500,
    "pytorch.softmax": 1000,
    "pytorch.layer_norm": 1000,
    "pytorch.rms_norm": 1000,
    "pytorch.group_norm": 1000,
    "jax.softmax": 50,
    "jax.standardize": 50,
}
# Every target of these runs, if the library is installed. Each compiles its kernels as it goes.
FAMILIES = ["liger", "fla", "flash_attn", "flash_attn4", "flashinfer", "quack", "vllm"]
CASES_IN_A_FAMILY = 200
LIBTORCH_TARGETS = {
    "torch.sdpa": 100,
    "torch.sdpa.math": 500,
    "torch.mha": 500,
    "torch.softmax": 500,
    "torch.layer_norm": 500,
    "torch.rms_norm": 500,
    "torch.group_norm": 500,
}
TRITON_FAULTS = ["one_pass_variance", "unmasked_tail"]
TRITON_KERNELS = ["attention", "layer_norm", "rms_norm", "softmax", "group_norm"]


def build_plugin(bench):
    folder = bench.scratch / "libtorch"
    options = [f"-DCMAKE_INSTALL_PREFIX={bench.prefix}", f"-DPYTHON={sys.executable}"]
    bench.succeed("cmake", "-S", ROOT / "kernels/libtorch", "-B", folder, *options)
    bench.succeed("cmake", "--build", folder)
    bench.succeed("cmake", "--install", folder)
    return "built against this machine's PyTorch"


def library(target, cases, bench):
    if target.startswith("jax."):
        needs_module("jax")
    # Shrinking many findings must not keep the other checks waiting.
    return bench.expect_nothing_new(target, cases, "--known", KNOWN, "--time=75s")


def family(name, bench):
    program = bench.prefix / "bin/kernfuzz"
    code, text = bench.run(program, "targets", f"{name}.*", "--device", "gpu")
    first_line = text.strip().partition("\n")[0].removeprefix("kernfuzz: ")
    # A library that is installed and does not load is a failure.
    if code != 0 and re.search("is absent|no such target", text) and "cannot load it" not in text:
        raise Skipped(first_line)
    targets = re.findall(rf"(?m)^({name}\.\S+) +\w+; ", text)
    require(code == 0 and targets, f"exit code {code}: {first_line}")
    passed, failed = [], []
    for target in targets:
        try:
            seen = bench.expect_nothing_new(
                target, CASES_IN_A_FAMILY, "--known", KNOWN, "--time=5m"
            )
            passed.append(f"{target}: {seen}")
        except Failed as reason:
            failed.append(f"{target}: {reason}")
    require(not failed, "; ".join(failed))
    return "; ".join([*passed, *re.findall(r"(?m)^\S+ is absent.*", text)])


def confirm(bench):
    text = bench.succeed(sys.executable, ROOT / "tests/gpu/pytorch_faults.py")
    return f"{text.count('... ok')} faults show in plain PyTorch"


def triton_kernel(name, bench):
    needs_module("triton")
    return bench.expect_nothing_new(ROOT / f"examples/triton_{name}.py", 100)


def triton_fault(name, bench):
    needs_module("triton")
    file = ROOT / f"examples/triton_{name}.py"
    findings = bench.fuzz(f"{file}:faulty", 100).report["findings"]
    require(findings, "the fault was not found")
    return f"found: {symptoms(findings)}; fixed: {bench.expect_nothing_new(f'{file}:fixed', 100)}"


def checks():
    return [
        Check(BUILD_PLUGIN, build_plugin),
        *(Check(f"{name}.all", partial(family, name)) for name in FAMILIES),
        *(Check(name, partial(library, name, n)) for name, n in PYTHON_TARGETS.items()),
        *(Check(f"triton.{name}", partial(triton_fault, name)) for name in TRITON_FAULTS),
        *(Check(f"triton.{name}", partial(triton_kernel, name)) for name in TRITON_KERNELS),
        *(
            Check(name, partial(library, name, n), BUILD_PLUGIN)
            for name, n in LIBTORCH_TARGETS.items()
        ),
        Check("confirm", confirm),
    ]
