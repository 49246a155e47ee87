"""Extensions under PyTorches that have CUDA, with and without PTX for their own kernels."""

import re

import pytest
from conftest import needs_nvcc
from git_support import Repository
from python_support import EXAMPLES, assert_clean, framework, fuzz, run, write
from test_extensions import line_with

pytestmark = [pytest.mark.nightly, needs_nvcc]
on_both = pytest.mark.parametrize("torch", ["torch-cuda", "torch-pypi"])

KERNELS = """
#include <cstdint>

__global__ void find_rstd(float* rstd, const float* x, int width, float eps) {
  x += int64_t{blockIdx.x} * width;
  float squares = 0;
  for (int i = threadIdx.x; i < width; i += 32) squares += x[i] * x[i];
  for (int step = 16; step > 0; step /= 2) squares += __shfl_xor_sync(~0u, squares, step);
  if (threadIdx.x == 0) rstd[blockIdx.x] = rsqrtf(squares / width + eps);
}

__global__ void scale(float* out, const float* x, const float* w, const float* rstd, int width) {
  const int64_t row = int64_t{blockIdx.x} * width;
  for (int i = threadIdx.x; i < width; i += 32)
    out[row + i] = x[row + i] * rstd[blockIdx.x] * w[i];
}

void launch(float* out, float* x, float* w, float* rstd, int found, int rows, int width, float eps,
            cudaStream_t stream) {
  if (found > 0) find_rstd<<<found, 32, 0, stream>>>(rstd, x, width, eps);
  scale<<<rows, 32, 0, stream>>>(out, x, w, rstd, width);
}
"""

BINDING = """
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/extension.h>

void launch(float*, float*, float*, float*, int, int, int, float, cudaStream_t);

// `memory` says who allocates the rows' statistics. That many are `missing` or `unwritten`.
torch::Tensor norm(torch::Tensor x, torch::Tensor w, double eps, std::string memory,
                   int64_t missing, int64_t unwritten) {
  TORCH_CHECK(x.size(1) <= 1024, "a row is too wide");
  const c10::cuda::CUDAGuard guard(x.device());
  const int64_t count = std::max<int64_t>(x.size(0) - missing, 1);
  auto out = torch::zeros_like(x), tensor = torch::empty({count}, x.options());
  void* rstd = tensor.data_ptr();
  if (memory == "malloc") cudaMalloc(&rstd, 4 * count);
  if (memory == "raw") rstd = c10::cuda::CUDACachingAllocator::raw_alloc(4 * count);
  launch(out.data_ptr<float>(), x.data_ptr<float>(), w.data_ptr<float>(), (float*)rstd,
         x.size(0) - unwritten, x.size(0), x.size(1), eps, c10::cuda::getCurrentCUDAStream());
  if (memory == "malloc") cudaFree(rstd);
  if (memory == "raw") c10::cuda::CUDACachingAllocator::raw_delete(rstd);
  return out;
}

torch::Tensor forward(torch::Tensor x, torch::Tensor w, double eps) {
  return norm(x, w, eps, "tensor", 0, 0);
}

TORCH_LIBRARY(rms, m) { m.def("for_any_device", &forward); }

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("forward", &forward);
  m.def("norm", &norm);
}
"""

TEN_LINES = """\
import kernfuzz
from torch.utils.cpp_extension import load

flags = ["-gencode", "arch=compute_80,code=sm_80"]
rms = load("rms", ["binding.cpp", "kernels.cu"], extra_cuda_cflags=flags)


@kernfuzz.target("rms_norm", backward=False, refuses="too wide")
def my_norm(x, weight, eps):
    return rms.forward(x, weight, eps)
"""

OTHERS = """
import kernfuzz, torch
from ten_lines import rms

def declare(name, function):
    kernfuzz.target("rms_norm", name=name, backward=False, refuses="too wide")(function)

def declare_faulty(name, *how, norm=rms.norm):
    declare(name, lambda x, weight, eps: norm(x, weight, eps, *how))

for memory in ("tensor", "malloc", "raw"):
    declare_faulty(f"short_{memory}", memory, 1, 0)
    declare_faulty(f"unwritten_{memory}", memory, 0, 1)
declare("operator", lambda x, weight, eps: torch.ops.rms.for_any_device(x, weight, eps))
declare("plain", lambda x, weight, eps: torch.rms_norm(x, x.shape[1:], weight, eps))
"""

# Its kernel and operator are those of `kernfuzz new`, which are quick to compile.
STABLE = re.search(r'(?s)r"""(.*)"""', (EXAMPLES / "extension_rms_norm.py").read_text())[1]
CALL = """
@kernfuzz.target("rms_norm", backward=False, refuses=RuntimeError)
def mine(x, weight, eps):
    {}
    return torch.ops.my_rms_norm.forward(x, weight, eps)
"""
LAZY = """
import functools, kernfuzz, torch
from torch.utils import cpp_extension

@functools.cache
def build():
    cpp_extension.load("lazy", ["k.cu"], extra_cuda_cflags=["-DUSE_CUDA"], is_python_module=False)
""" + CALL.format("build()")


def with_a_fault(source):
    return source.replace("i < width; i += 32) out", "i <= width; i += 32) out")


def assert_out_of_bounds(result, file, text):
    assert result.returncode == 1, result.stdout + result.stderr
    (site,) = [f["site"] for f in result.report["findings"] if f["check"] == "out_of_bounds"]
    assert (file.match(site["file"]), site["line"]) == (True, line_with(file, text))


@on_both
def test_an_extension_is_fuzzed_from_ten_lines_and_faults_are_found(kernfuzz, tmp_path, torch):
    python = ["--python", framework(torch)]
    files = {"kernels.cu": KERNELS, "binding.cpp": BINDING, "ten_lines.py": TEN_LINES}
    for name, text in {**files, "others.py": OTHERS}.items():
        (tmp_path / name).write_text(text)
    result = kernfuzz("fuzz", "ten_lines.py", *python, "--cases=1000", "--seed=1", "--jobs=2")
    print(result.stdout)
    assert_clean(result, judged=700)
    (target,) = result.report["targets"]
    assert (target["device"], target["refused"] > 0) == ("emulated", True)

    report = fuzz(kernfuzz, "others.py", *python, cases=20).report
    for target in report["targets"]:
        name = target["target"].partition(":")[2]
        assert target["device"] == ("cpu" if name == "plain" else "emulated")
        checks = {f["check"] for f in report["findings"] if f["target"] == target["target"]}
        wanted = {"short": {"out_of_bounds"}, "unwritten": {"buffer_independence"}}
        assert checks == wanted.get(name.partition("_")[0], set()), name
    assert len(report["targets"]) == 8

    faulty = KERNELS.replace("i < width; i += 32)\n", "i <= width; i += 32)\n")
    (tmp_path / "kernels.cu").write_text(faulty)
    result = fuzz(kernfuzz, "ten_lines.py", *python)
    print(result.stdout)
    assert_out_of_bounds(result, tmp_path / "kernels.cu", "out[row + i] =")


@on_both
def test_what_new_writes_passes_and_a_fault_is_at_its_line_of_python(kernfuzz, tmp_path, torch):
    python = ["--python", framework(torch)]
    ops = ["attention", "softmax", "layer_norm", "rms_norm", "group_norm"]
    for op in ops:
        assert kernfuzz("new", op, "--lang", "extension", "--out", f"{op}.py").returncode == 0
    file = write(tmp_path, "".join(f"from {op} import my_{op}\n" for op in ops), prelude="")
    result = fuzz(kernfuzz, file, *python, cases=200)
    assert_clean(result, judged=170)
    assert [target["device"] for target in result.report["targets"]] == ["emulated"] * 5
    file = tmp_path / "rms_norm.py"
    file.write_text(with_a_fault(file.read_text()))
    assert_out_of_bounds(fuzz(kernfuzz, file.name, *python), file, "i <= width")


def test_a_lazy_build_is_no_timeout_and_its_error_is_no_finding(kernfuzz, tmp_path, monkeypatch):
    options = ["--python", framework("torch-cuda"), "--timeout=0.2s"]
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path / "for_the_gpu"))
    write(tmp_path, LAZY, prelude="")
    (tmp_path / "k.cu").write_text(STABLE.replace("* rstd *", "* misspelt *"))
    result = fuzz(kernfuzz, "mine.py", *options)
    assert result.returncode == 3
    line = line_with(tmp_path / "k.cu", "misspelt")
    assert f'k.cu({line}): error: identifier "misspelt" is undefined' in result.stderr
    (tmp_path / "k.cu").write_text(STABLE)
    assert_clean(kernfuzz("fuzz", "mine.py", *options, "--cases=50", "--seed=1", "--jobs=2"), 45)
    assert not (tmp_path / "for_the_gpu").exists()


def test_each_side_of_verify_is_built_from_its_own_source(kernfuzz, tmp_path):
    files = {"mine.py": LAZY, "k.cu": with_a_fault(STABLE), ".gitignore": "cache\n*.json\n"}
    Repository(tmp_path).commit(files)
    (tmp_path / "k.cu").write_text(STABLE)
    options = ["--python", framework("torch-cuda"), "--cases=30", "--seed=1", "--jobs=1"]
    result = kernfuzz("verify", "mine.py", *options)
    assert result.returncode == 0, result.stdout + result.stderr
    assert [f["check"] for f in result.report["fixed"]] == ["out_of_bounds"]


def test_a_package_without_ptx_is_named_and_emulate_installs_one_with_it(kernfuzz, tmp_path):
    python = framework("torch-pypi")
    setup = """
        from setuptools import setup
        from torch.utils.cpp_extension import BuildExtension, CUDAExtension
        flags = {"nvcc": ["-DUSE_CUDA", "-gencode=arch=compute_80,code=sm_80"]}
        setup(name="rms", version="1", cmdclass={"build_ext": BuildExtension},
              ext_modules=[CUDAExtension("rms", ["k.cu"], extra_compile_args=flags)])
    """
    write(tmp_path, setup, "project/setup.py", prelude="")
    (source := tmp_path / "project/k.cu").write_text(with_a_fault(STABLE))
    prelude = "import glob, kernfuzz, torch\ntorch.ops.load_library(*glob.glob('site/rms*.so'))\n"
    write(tmp_path, CALL.format(""), prelude=prelude)
    install = [python, "-m", "pip", "install", "--no-build-isolation", "--no-index", "--upgrade"]
    install += ["--target=site", "./project"]
    run(*install, cwd=tmp_path)
    result = fuzz(kernfuzz, "mine.py", "--python", python)
    assert (result.returncode, "arch=compute_80,code=compute_80" in result.stderr) == (3, True)
    (for_the_gpu,) = tmp_path.glob("project/build/lib*/rms*.so")
    before = for_the_gpu.read_bytes()
    assert kernfuzz("emulate", "--", *install).returncode == 0
    assert_out_of_bounds(fuzz(kernfuzz, "mine.py", "--python", python), source, "i <= width")
    assert for_the_gpu.read_bytes() == before


@pytest.mark.parametrize("lazy", [False, True])
def test_a_tvm_ffi_kernel_is_emulated_and_its_cpu_function_is_not(kernfuzz, tmp_path, lazy):
    source = f'''
import functools, kernfuzz, torch, tvm_ffi.cpp

SOURCE = """{KERNELS.replace("rstd[blockIdx.x] * w[i]", "rstd[blockIdx.x] * w[i + 1]")}
using View = tvm::ffi::TensorView;
void rms(View out, View x, View w, View rstd, double eps) {{
  const auto at = [](View view) {{ return static_cast<float*>(view.data_ptr()); }};
  launch(at(out), at(x), at(w), at(rstd), x.size(0), x.size(0), x.size(1), eps, nullptr);
}}
"""

@functools.cache
def build():
    return tvm_ffi.cpp.load_inline("rms", cuda_sources=SOURCE, functions="rms")

module = {"None" if lazy else "build()"}
host = tvm_ffi.cpp.load_inline("one", cpp_sources="int one() {{ return 1; }}", functions="one")

@kernfuzz.target("rms_norm", backward=False)
def on_cuda(x, weight, eps):
    out = torch.empty_like(x)
    {"build()" if lazy else "module"}.rms(out, x, weight, x.new_empty(len(x)), eps)
    return out

@kernfuzz.target("rms_norm", backward=False)
def on_cpu(x, weight, eps):
    return host.one() * torch.rms_norm(x, x.shape[1:], weight, eps)
'''
    file = write(tmp_path, source, prelude="")
    result = fuzz(kernfuzz, file, "--python", framework("torch-pypi"), cases=20)
    assert_out_of_bounds(result, tmp_path / file, "w[i + 1]")
    assert [target["device"] for target in result.report["targets"]] == ["cpu", "emulated"]
