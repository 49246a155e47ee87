"""Changed device code that was not compiled, or never ran, leaves `verify` incomplete.

In the sources, `<KIND:old|new>` is an edit that a patch of that kind makes. A comment at the end of
a line says what is to be reported of it.
"""

import re
from importlib.util import find_spec

import pytest
from conftest import needs_nvcc
from git_support import Repository
from python_support import framework, write_case

QUICK = ("--cases=12", "--seed=1", "--jobs=1", "--no-speed", "--arch=sm_80")

CUDA = {
    "n.cu": """#include <kernfuzz/abi.h>
#include "parts.cuh"
#if __CUDA_ARCH__ >= 900
#include "hopper.cuh"
constexpr int kStages = <untested:3|4>;  // uncompiled
#else
constexpr int kStages = <tested:1|2 - 1>;
#endif
#define ONE <tested:1.0f|(2.0f - 1.0f)>
#define RARE <untested:5|6>  // unreached
<tested:|__device__ float declared(float);>

template <typename T> __global__ void uninstantiated(T* y) {
  y[0] = <untested:1|2>;  // uncompiled
}
__global__ void unlaunched([[maybe_unused]] float* y) {
  y[0] = <untested:1|2>;  // unreached
  y[1] = 0;
  <deleting:y[2] = 1;|>  // deleted unreached
}
<tested:__device__ float dead(float x) { return x + 1; }|>

template <bool kWide>
__global__ void softmax(const float* x, float* y, int n) {
  <tested:// One thread does it all.|/* Slowly. */>
  <tested:|using Sum = double;>
  float peak = <tested:x[0]|*x>;
  for (int i = 1; i < n; ++i) <tested:|{>
    peak = fmaxf(<tested:peak, x[i]|x[i], peak>);
  <tested:|}>
  <tested:peak *= 1;|>
  double total = <tested:0|0.0>;
#pragma unroll <tested:1|4>
  for (int i = 0; i < n; ++i) {
    const double shifted = <tested:double(x[i]) - peak|-(peak - double(x[i]))>;
    total += exp(shifted);
  }
  float gain = 0;
  if constexpr (kWide) {
    gain = <untested:1|2>;  // uncompiled
  } else {
    gain = <tested:ONE * kStages|kStages * ONE>;
  }
  if (n > 1000) {
    <tested:// Never, for this declaration.|// Not ever.>
    y[n] = RARE * <tested:rare(x[1])|rare( x[1] )>;
    y[n + 1] =  // unreached
        <untested:1|2>;  // unreached
    y[n + 2] = 0;
    <deleting:y[n + 3] = 1;|>  // deleted unreached
  }
  switch (n) {
    case 2000:
      y[9] = <untested:1|2>;  // unreached
      break;
    default:
      gain *= <tested:folded()|1 * folded()>;
  }
#if __CUDA_ARCH__ >= 900
  total *= <untested:1|2>;  // uncompiled
  total += 0;
  <deleting:total -= 0;|>  // deleted uncompiled
  <tested:// For Hopper.|// For sm_90.>
#endif
#if 0
  total = <tested:0|1>;
#endif
  const auto share = [&](int i) {
    return <tested:exp(double(x[i]) - peak) / total|1 / total * exp(double(x[i]) - peak)>;
  };
  for (int i = 0; i < n; ++i) y[i] = both(gain) * share(i);
}

static int run(const kernfuzz_call* call, void*) {
  const DLTensor& x = *call->input(call, "x");
  float* y = static_cast<float*>(call->output(call, "out")->data);
  if (x.shape[0] > 1) {
    unlaunched<<<1, <tested:1|2>>>>(y);
  }
#ifdef _WIN32
  y += <tested:1|2>;
#endif
  softmax<false><<<1, 1>>>(static_cast<const float*>(x.data), y, x.shape[1]);
  return KERNFUZZ_OK;
}
static kernfuzz_target it{sizeof it, "n", R"({"op": "softmax", "dtypes": ["fp32"],
                          "sizes": {"rows": 1, "width": {"min": 2, "max": 16}}})", run};
const kernfuzz_target* kernfuzz_get_target(size_t index) { return index == 0 ? &it : nullptr; }
""",
    "parts.cuh": """#define DEVICE __device__ __forceinline__
DEVICE float folded() {
  return <tested:1|1.0f>;
}
DEVICE float rare(float x) {
  return x * <untested:3|4>;  // unreached
}
__host__ DEVICE float both(float x) {
#ifdef __CUDA_ARCH__
  return <tested:x|+x>;
#else
  return <tested:x|x * 1>;
#endif
}
""",
    "hopper.cuh": """DEVICE float hopper(float x) {
  return x * <untested:3|4>;  // uncompiled
}
""",
}

TRITON = {
    "k.py": """import torch, triton, triton.language as tl
import kernfuzz

@triton.jit
def folded():
    return <tested:1.0|2.0 - 1.0>

@triton.jit
def unlaunched(y):
    tl.store(y, <untested:1|2>)  # uncompiled

@triton.jit
def softmax(x, y, n, WIDE: tl.constexpr):
    '''<tested:One row.|Only one row.>'''
    i = tl.arange(0, 16)
    row = tl.load(x + i, i < n, other=-float("inf")).to(tl.float64)
    if WIDE:
        gain = <untested:1.0|2.0>  # uncompiled
        gain += 0
        <deleting:gain *= 1|>  # deleted uncompiled
    else:
        gain = <tested:1.0|0.5 * 2>
    if n > 1000:
        tl.store(y + n, <untested:1|2>)  # unreached
    weights = tl.exp(<tested:row - tl.max(row)|-(tl.max(row) - row)>)
    <tested:weights *= 1|>
    tl.store(y + i, gain * folded() * weights / tl.sum(weights), i < n)

@kernfuzz.target("softmax", dtypes=["fp32"], backward=False,
                 sizes={"rows": 1, "width": {"min": 2, "max": 15}})
def one_row(x):
    y = torch.empty_like(x)
    if x.numel() > 1000:
        unlaunched[(<tested:1|2>,)](y)
    softmax[(1,)](x, y, x.numel(), False)
    return y
"""
}

ENDINGS = {
    "uncompiled": "changed, but was not compiled for sm_80",
    "unreached": "changed, but never ran",
    "deleted uncompiled": "of the old kernel was deleted, but was not compiled for sm_80",
    "deleted unreached": "of the old kernel was deleted, but never ran",
}


def patched(files, *kinds):
    def chosen(edit):
        return edit[3] if edit[1] in kinds else edit[2]

    edit = re.compile(r"<([a-z]+):(.*?)\|(.*?)>")
    return {name: edit.sub(chosen, text) for name, text in files.items()}


def marked(files):
    return {
        (name, number, ENDINGS[mark[1]])
        for name, text in files.items()
        for number, line in enumerate(text.splitlines(), 1)
        if (mark := re.search(rf"(?://|#) ({'|'.join(ENDINGS)})$", line))
    }


def reported(result):
    lines = set()
    sentence = rf"([\w.]+):([-\d, ]+) ({'|'.join(ENDINGS.values())})"
    for name, ranges, ending in re.findall(sentence, " ".join(result.stdout.split())):
        for first, last in re.findall(r"(\d+)-?(\d*)", ranges):
            lines |= {(name, n, ending) for n in range(int(first), int(last or first) + 1)}
    return lines


def check_patches(kernfuzz, repository, files, *arguments):
    repository.commit(patched(files))
    repository.write(patched(files, "tested"))
    result = kernfuzz("verify", *arguments, *QUICK)
    assert result.returncode == 0, result.stdout + result.stderr
    repository.write(patched(files, "untested", "deleting"))
    result = kernfuzz("verify", *arguments, *QUICK)
    assert result.returncode == 3, result.stdout + result.stderr
    assert reported(result) == marked(files)


@needs_nvcc
def test_only_the_untested_changes_to_cuda_are_listed(kernfuzz, tmp_path):
    check_patches(kernfuzz, Repository(tmp_path), CUDA, "n.cu")
    (tmp_path / "old").mkdir()
    for name, text in patched(CUDA).items():
        (tmp_path / "old" / name).write_text(text)
    result = kernfuzz("verify", "--before=old/n.cu", "--after=n.cu", *QUICK)
    assert (result.returncode, reported(result)) == (3, marked(CUDA))


PORTABLE = {
    "p.cu": """#include <kernfuzz/abi.h>
__device__ float on_hopper(float y) { return y * <right:1|1.0f><wrong:| * 2>; }
__global__ void softmax(const float* x, float* y) {
  float one = 1 + 0 * *x;
#if __CUDA_ARCH__ >= 900
  one = on_hopper(one);
#endif
#if __CUDA_ARCH__ == 700
  one *= <old:1|2>;
#endif
<guard:|#if __CUDA_ARCH__ != 1000>
  *y = one;
<guard:|#endif>
}
static int run(const kernfuzz_call* call, void*) {
  softmax<<<1, 1>>>(static_cast<const float*>(call->input(call, "x")->data),
                    static_cast<float*>(call->output(call, "out")->data));
  return KERNFUZZ_OK;
}
static kernfuzz_target it{sizeof it, "p", R"({"op": "softmax", "dtypes": ["fp32"],
                          "sizes": {"rows": 1, "width": 1}})", run};
const kernfuzz_target* kernfuzz_get_target(size_t index) { return index == 0 ? &it : nullptr; }
"""
}


def verify_portable(kernfuzz, folder, before, after, *more):
    repository = Repository(folder)
    repository.commit(patched(PORTABLE, *before))
    repository.write(patched(PORTABLE, *after))
    return kernfuzz("verify", "p.cu", *QUICK[:-1], "--device=emulated", *more)


@needs_nvcc
def test_a_fix_that_only_hopper_compiles_is_verified_there(kernfuzz, tmp_path):
    fixes = ("--fixes", write_case(tmp_path, x=[1, 1]))
    result = verify_portable(kernfuzz, tmp_path, ["wrong"], ["right"], *fixes)
    assert (result.returncode, result.report["architectures"]) == (0, ["sm_80", "sm_90"])
    assert [len(one["fixed"]) for one in result.report["comparisons"]] == [0, 1]
    assert "nothing new fails in 1 target on sm_80 and sm_90" in result.stdout


@needs_nvcc
@pytest.mark.nightly
def test_a_new_condition_is_tried_on_a_gpu_for_each_way_that_it_goes(kernfuzz, tmp_path):
    result = verify_portable(kernfuzz, tmp_path, [], ["guard"])
    assert (result.returncode, result.report["architectures"]) == (1, ["sm_80", "sm_100"])
    assert result.report["reasons"] == ["p.cu:p on sm_100: 1 new failure"]


@needs_nvcc
@pytest.mark.nightly
def test_a_line_that_no_emulated_gpu_compiles_stays_untested(kernfuzz, tmp_path):
    result = verify_portable(kernfuzz, tmp_path, [], ["right", "old"])
    assert result.returncode == 3
    assert result.report["untested"] == ["p.cu:9 changed, but was not compiled for sm_80 or sm_90"]


@needs_nvcc
@pytest.mark.nightly
def test_a_case_to_fix_must_fail_on_some_gpu(kernfuzz, tmp_path):
    fixes = ("--fixes", write_case(tmp_path, x=[1, 1]))
    result = verify_portable(kernfuzz, tmp_path, [], ["right"], *fixes)
    assert result.returncode == 2
    assert "--fixes needs a case that fails before the patch" in result.stderr


@pytest.mark.skipif(find_spec("torch") is None, reason="no PyTorch")
@pytest.mark.nightly
def test_only_the_untested_changes_to_triton_are_listed(kernfuzz, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "compiled"))
    check_patches(kernfuzz, Repository(tmp_path), TRITON, "k.py", "--python", framework("triton"))
