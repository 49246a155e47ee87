"""Exported tests of plugins and Python functions fail until the kernel is fixed."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import BUILD, CORPUS, PROGRAM, TOY
from exported import CXX, build_gtests, export, gtest_passes, python_passes, write_case

CPU = BUILD / "lib/kernfuzz/cpu.so"
needs_cpu_kernels = pytest.mark.skipif(not CPU.exists(), reason="this build has no Highway")

TOY_CHECKS = {
    "two_faults": "mismatch",
    "reads_scratch": "non_finite",
    "skips_a_row": "unwritten",
    "crashes": "crash",
    "exits": "crash",
    "throws": "crash",
    "hangs": "timeout",
    "writes_past_out": "out_of_bounds",
    "reads_past_out": "out_of_bounds",
    "writes_in_a_gap": "out_of_bounds",
    "overruns_scratch": "out_of_bounds",
    "changes_x": "input_modified",
    "swallows_nan": "nan_propagates",
    "mixes_rows": "no_influence",
    "trusts_scratch": "buffer_independence",
    "drifts": "repeatable",
    "depends_on_the_batch": "batch_invariant",
    "remembers_eps": "history_independence",
    "in_place_writes_after_a_row": "out_of_bounds",
    "in_place_changes_weight": "input_modified",
}
# Between them: each op and dtype, gradients, the LSE, masks, packing, paging, malformed calls,
# several outputs, outputs in place and codes.
FAULTS = [
    "empty_row_nan_gradient",
    "lse_in_base_2",
    "masked_keys_times_zero",
    "segment_sees_neighbour",
    "unused_page_slots",
    "value_length_unchecked",
    "finite_softmax_mask",
    "squares_in_fp16",
    "group_mean_saved_in_16_bits",
    "fused_add_gradient_through_norm",
    "fused_add_out_taken_as_dense",
    "fused_add_returns_old_residual",
    "quantize_given_scale_inverted",
    "quantize_int8_wraps",
    "quantize_mx_scale_floored",
    "quantize_unrounded_scale",
]

HOSTILE = 'a"b\\\n""" */ ??/\r\x0c\u2028é $(touch made) \\'


def toy_case(folder, **more):
    x = {"shape": [7, 5], "strides": [6, 1]}
    tensors = {"x": x, "weight": {"shape": [5]}}
    return write_case(folder / "toy.json", "rms_norm", tensors, call={"offsets": {"x": 1}}, **more)


def found_case(folder, fault):
    report = folder / f"{fault}.json"
    options = ["--seed", "1", "--jobs", "1", "--timeout", "2s", "--corpus", folder / fault]
    for cases in ("60", "600", "6000"):
        command = [PROGRAM, "fuzz", f"faulty.{fault}", *options, "--cases", cases, "--json", report]
        if subprocess.run(command, capture_output=True, check=False).returncode == 1:
            return Path(json.loads(report.read_text())["findings"][0]["case"])
    raise AssertionError(f"{fault} was not found")


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    """By name: the pytest file, the gtest text, what export said, and the fixed kernel."""
    folder = tmp_path_factory.mktemp("exports")
    toy = toy_case(folder, note=HOSTILE)
    jobs = {
        name: (f"{TOY}:{name}", toy, TOY, "in_place" if name.startswith("in_place") else "correct")
        for name in TOY_CHECKS
    }
    for fault in FAULTS if CPU.exists() else []:
        case = found_case(folder, fault)
        op = json.loads(case.read_text())["op"]
        kernel = f"fused_add_{op}" if fault.startswith("fused_add_") else op
        kernel = f"quantized_{op}" if fault.startswith("quantize_") else kernel
        jobs[fault] = (f"faulty.{fault}", case, CPU, f"cpu.{kernel}")
    made = {}
    for name, (target, case, *fixed) in jobs.items():
        options = ["--timeout", "500ms" if name == "hangs" else "60s"]
        said = export(target, case, "pytest", folder / f"test_{name}.py", *options)
        export(target, case, "gtest", folder / f"{name}.cpp", *options)
        made[name] = (folder / f"test_{name}.py", (folder / f"{name}.cpp").read_text(), said, fixed)
    return made


# Each copy of the host costs a second in the compiler, so one stands for the files that share it.
@pytest.fixture(scope="module")
def gtests(exports, tmp_path_factory):
    start, end = "[[maybe_unused]] constexpr DLDevice", "  return self.results;\n}\n"
    first = next(iter(exports.values()))[1]
    host = first[first.index(start) : first.index(end) + len(end)]
    sections = {}
    for name, (_, text, *_) in exports.items():
        assert host in text
        sections[name] = text.replace(host, "")
    # The host's only ties to its file are these three, which the environment can set.
    prelude = (
        "using Values = std::vector<double>;\n"
        'const char* kTarget = "";\nconst unsigned kTimeoutSeconds = atoi(getenv("SECONDS"));\n'
        'void* load_library() { return dlopen(getenv("KERNFUZZ_LIBRARY"), RTLD_NOW); }\n'
    )
    flags = ["-std=c++17", f"-I{BUILD}/include", "-ldl", "-Wno-unused"]
    program = tmp_path_factory.mktemp("gtest") / "exported"
    return build_gtests(program, sections, *flags, prelude=prelude + host)


def use_kernel(monkeypatch, library, target):
    monkeypatch.setenv("KERNFUZZ_LIBRARY", str(library))
    monkeypatch.setenv("KERNFUZZ_TARGET", target)


EXPORTED = [*TOY_CHECKS, *(pytest.param(fault, marks=needs_cpu_kernels) for fault in FAULTS)]


@pytest.mark.parametrize("name", EXPORTED)
def test_pytest_fails_until_the_kernel_is_fixed(exports, monkeypatch, name):
    path, _, said, fixed = exports[name]
    assert "which fails on" in said
    assert name not in TOY_CHECKS or f"({TOY_CHECKS[name]})" in said
    assert not python_passes(path)
    use_kernel(monkeypatch, *fixed)
    assert python_passes(path)


@pytest.mark.parametrize("name", EXPORTED)
def test_gtest_fails_until_the_kernel_is_fixed(exports, gtests, monkeypatch, name):
    faulty = (TOY, name) if name in TOY_CHECKS else (CPU.with_stem("faulty"), f"faulty.{name}")
    use_kernel(monkeypatch, *faulty)
    monkeypatch.setenv("SECONDS", "1" if name == "hangs" else "60")
    assert not gtest_passes(gtests, name)
    use_kernel(monkeypatch, *exports[name][3])
    monkeypatch.setenv("SECONDS", "60")
    assert gtest_passes(gtests, name)


def run_head(path, folder):
    """Runs the commands in the head of an exported file, as its reader would."""
    head = path.read_text().split("\n#include" if path.suffix == ".cpp" else "\nimport")[0]
    commands = [line.lstrip("#/ ") for line in head.split("KERNFUZZ_TARGET")[1].splitlines()]
    tools = 'c++() { command "$CXX" "$@"; }\n'
    tools += f'pytest() {{ "{sys.executable}" -m pytest "$@"; }}\n'
    script = tools + "\n".join(
        c for c in commands if c.startswith(("c++", "./", "pytest", "PYTHONPATH="))
    )
    environment = os.environ | {"CXX": CXX, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(
        ["bash", "-c", script], cwd=folder, env=environment, check=False
    ).returncode


# Only its extra result is wrong.
SOFTMAX_SOURCE = """
#include <kernfuzz/abi.h>
#include <math.h>
static int run(const kernfuzz_call* call, void* state) {
  const DLTensor* x = call->input(call, "x");
  float *in = x->data, *out = call->output(call, "out")->data;
  for (long row = 0, n = x->shape[1]; row < x->shape[0]; ++row, in += n, out += n) {
    double sum = 0, top = -INFINITY;
    for (long i = 0; i < n; ++i) top = fmaxf(top, in[i]);
    for (long i = 0; i < n; ++i) sum += exp((double)in[i] - top);
    for (long i = 0; i < n; ++i) out[i] = exp((double)in[i] - top) / sum;
  }
  float extra = EXTRA;
  int64_t one = 1;
  call->report(call, "\\"y\\n", &(DLTensor){&extra, x->device, 1, x->dtype, &one, 0, 0});
  return 0;
}
const kernfuzz_target* kernfuzz_get_target(size_t index) {
  static kernfuzz_target target = {
      sizeof(target), "\\"x\\\\", "{\\"op\\": \\"softmax\\", \\"dtypes\\": [\\"fp32\\"]}", run};
  return index == 0 ? &target : 0;
}
"""


@pytest.mark.parametrize(("kind", "name"), [("pytest", "test_a.py"), ("gtest", "a test.cpp")])
def test_a_source_target_is_rebuilt_by_the_commands_in_the_head(kernfuzz, tmp_path, kind, name):
    source = tmp_path / "it's $(touch made) \\ é.c"
    source.write_text(SOFTMAX_SOURCE)
    x = {"shape": [1, 64], "runs": [[64, 0]]}
    case = write_case(tmp_path / "case.json", "softmax", {"x": x}, note=HOSTILE)
    flags = "--cxxflags=-DEXTRA=NAN"
    result = kernfuzz("export", source.name, case, "--as", kind, "--out", name, flags)
    assert "(non_finite)" in result.stdout, result.stderr
    assert run_head(tmp_path / name, tmp_path) == 1
    source.write_text(SOFTMAX_SOURCE.replace("EXTRA", "1"))
    if kind == "gtest":
        subprocess.run(["./kernel_test"], cwd=tmp_path, env=os.environ | {"CXX": CXX}, check=True)
    else:
        assert run_head(tmp_path / name, tmp_path) == 0
    assert not (tmp_path / "made").exists()


def test_a_case_that_passes_guards_the_property_that_it_was_saved_for(tmp_path, monkeypatch):
    finding = {"target": "old", "check": "no_influence", "output": "out", "detail": "", "needs": []}
    case = toy_case(tmp_path, finding=finding | {"versions": {}})
    assert "which passes" in export(f"{TOY}:correct", case, "pytest", tmp_path / "test.py")
    assert python_passes(tmp_path / "test.py")
    for faulty in ("mixes_rows", "two_faults"):
        monkeypatch.setenv("KERNFUZZ_TARGET", faulty)
        assert not python_passes(tmp_path / "test.py")


FUNCTIONS = """
import kernfuzz
import numpy as np

def declare(name, function):
    def kernel(x, weight, eps):
        return function(x, weight, eps)
    kernel.__name__ = kernel.__qualname__ = name
    options = dict(dtypes=["fp32"], framework="numpy", promises=["validates"])
    globals()[name] = kernfuzz.target("rms_norm", **options)(kernel)

def norm(x, weight, eps):
    if weight.shape != x.shape[1:]:
        raise kernfuzz.Refusal("weight")
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + np.float32(eps)) * weight

def in_place(x, weight, eps):
    x[...] = norm(x, weight, eps)
    return x.copy()

declare("right", norm)
declare("no_weight", lambda x, weight, eps: norm(x, weight * 0 + 1, eps))
declare("swallows_nan", lambda *inputs: np.nan_to_num(norm(*inputs)))
declare("raises", lambda x, weight, eps: 1 / 0)
declare("cuts_weight", lambda x, weight, eps: norm(x, weight[:5], eps))
declare("changes_x", in_place)
"""


@pytest.mark.parametrize(
    "name", ["no_weight", "swallows_nan", "raises", "cuts_weight", "changes_x"]
)
def test_a_python_function_is_called(tmp_path, monkeypatch, name):
    pytest.importorskip("numpy")
    (tmp_path / "mine.py").write_text(FUNCTIONS)
    malformed = {"expect": "error"} if name == "cuts_weight" else {}
    tensors = {"x": {"shape": [2, 5]}, "weight": {"shape": [6 if malformed else 5]}}
    case = write_case(tmp_path / "case.json", "rms_norm", tensors, **malformed)
    target = f"{tmp_path}/mine.py:"
    path = tmp_path / "test_mine.py"
    assert "which fails" in export(target + name, case, "pytest", path, "--python", sys.executable)
    monkeypatch.syspath_prepend(BUILD / "lib/kernfuzz/python")
    assert not python_passes(path)
    monkeypatch.setenv("KERNFUZZ_TARGET", target + "right")
    assert python_passes(path)
    if name == "no_weight":
        assert run_head(path, tmp_path) == 0


@needs_cpu_kernels
def test_safetensors_holds_the_inputs_and_the_right_answer(tmp_path):
    safetensors = pytest.importorskip("safetensors")
    tensors = {name: {"shape": [3, 1, 1], "values": [0, 0, 0]} for name in "qk"}
    tensors["v"] = {"shape": [3, 1, 1], "values": [1, 2, 7]}
    params = {"cu_seqlens_q": [0, 2, 3], "cu_seqlens_k": [0, 2, 3]}
    case = write_case(tmp_path / "case.json", "attention", tensors, "fp16", params=params)
    export("cpu.attention", case, "safetensors", tmp_path / "out.safetensors")
    with safetensors.safe_open(tmp_path / "out.safetensors", "numpy") as file:
        assert json.loads(file.metadata()["params"])["scale"] == 1
        assert file.get_tensor("v").dtype == "float16"
        assert file.get_tensor("cu_seqlens_q").tolist() == [0, 2, 3]
        assert file.get_tensor("expected.out").ravel().tolist() == [1.5, 1.5, 7]
        assert 0 < file.get_tensor("tolerance.out").max() < 0.05


@needs_cpu_kernels
def test_safetensors_holds_every_output_and_says_which_are_in_place(tmp_path):
    safetensors = pytest.importorskip("safetensors")
    values = {"x": [1, 3], "residual": [1, -1], "grad_out": [0, 0], "grad_residual_out": [5, 7]}
    tensors = {name: {"shape": [1, 2], "values": own} for name, own in values.items()}
    case = write_case(tmp_path / "case.json", "rms_norm", tensors, params={"eps": 0})
    export("cpu.fused_add_rms_norm", case, "safetensors", tmp_path / "out.safetensors")
    right = {"out": [1, 1], "residual_out": [2, 2], "rstd": [0.5], "grad_residual": [5, 7]}
    with safetensors.safe_open(tmp_path / "out.safetensors", "numpy") as file:
        assert {key: file.get_tensor(f"expected.{key}").ravel().tolist() for key in right} == right
        assert file.get_tensor("grad_residual_out").tolist() == [[5, 7]]
        assert file.metadata()["in_place.residual_out"] == "residual"
        assert "in_place.rstd" not in file.metadata()


def test_exported_python_passes_a_linter(exports):
    ruff = shutil.which("ruff", path=Path(sys.executable).parent)
    if ruff is None:
        pytest.skip("no ruff")
    files = [path for path, *_ in exports.values()]
    subprocess.run([ruff, "check", "--isolated", "--no-cache", "--select=F,I", *files], check=True)


def test_stdout_and_bad_usage(kernfuzz, tmp_path):
    case = toy_case(tmp_path)
    result = kernfuzz("export", f"{TOY}:two_faults", case, "--as", "pytest")
    assert (result.returncode, result.stderr) == (0, "")
    compile(result.stdout, "exported", "exec")
    other_op = CORPUS / "softmax/softmax-negative-logits.json"
    for target, arguments, code, cause in [
        ("correct", [case, "--as", "safetensors"], 2, "--out"),
        ("correct", [case, "--as", "junit"], 2, "gtest"),
        ("correct", [case, "--as", "pytest", "--out", case], 2, "name another file"),
        ("correct", ["absent.json", "--as", "pytest"], 2, "absent.json"),
        ("correct", [other_op, "--as", "pytest"], 2, "it is a case of softmax"),
        ("refuses", [case, "--as", "pytest"], 3, "not today"),
    ]:
        result = kernfuzz("export", f"{TOY}:{target}", *arguments)
        assert (result.returncode, result.stdout) == (code, "")
        assert cause in result.stderr
