# A target to start from. Put your kernel in place of this one, and run: kernfuzz fuzz THIS_FILE
# It needs nvcc, ninja and a PyTorch with CUDA, from 2.10 on. It runs on a GPU if there is one, and
# on the emulated device if not. See docs/extensions.md.
import torch
from torch.utils.cpp_extension import load_inline

import kernfuzz

# PyTorch's stable ABI compiles in seconds. An extension with <torch/extension.h> works too.
SOURCE = r"""
#include <cuda_runtime.h>
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>

using torch::stable::Tensor;

__device__ float warp_sum(float value) {
  for (int step = 16; step > 0; step /= 2) value += __shfl_xor_sync(0xffffffff, value, step);
  return value;
}

__device__ float warp_max(float value) {
  for (int step = 16; step > 0; step /= 2)
    value = fmaxf(value, __shfl_xor_sync(0xffffffff, value, step));
  return value;
}

// One warp for each row.
__global__ void softmax(float* out, const float* x, int width) {
  x += int64_t{blockIdx.x} * width;
  out += int64_t{blockIdx.x} * width;
  float top = -INFINITY;
  for (int i = threadIdx.x; i < width; i += 32) top = fmaxf(top, x[i]);
  top = warp_max(top);
  float sum = 0;
  for (int i = threadIdx.x; i < width; i += 32) sum += expf(x[i] - top);
  sum = warp_sum(sum);
  for (int i = threadIdx.x; i < width; i += 32) out[i] = expf(x[i] - top) / sum;
}

static float* floats(const Tensor& tensor) { return static_cast<float*>(tensor.data_ptr()); }

static cudaStream_t stream_of(const Tensor& tensor) {
  void* stream = nullptr;
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(tensor.get_device_index(), &stream));
  return static_cast<cudaStream_t>(stream);
}

Tensor forward(Tensor x) {
  STD_TORCH_CHECK(x.is_contiguous(), "x must be contiguous");
  Tensor out = torch::stable::empty_like(x);
  const int64_t width = x.size(x.dim() - 1);
  softmax<<<x.numel() / width, 32, 0, stream_of(x)>>>(floats(out), floats(x), width);
  return out;
}

STABLE_TORCH_LIBRARY(my_softmax, m) {
  m.def("forward(Tensor x) -> Tensor");
}
STABLE_TORCH_LIBRARY_IMPL(my_softmax, CUDA, m) { m.impl("forward", TORCH_BOX(&forward)); }
"""

load_inline(
    "my_softmax",
    cpp_sources="",
    cuda_sources=SOURCE,
    extra_cuda_cflags=["-DUSE_CUDA"],
    no_implicit_headers=True,
    is_python_module=False,
)


# For a backward pass, call a torch.autograd.Function and take out backward=False.
@kernfuzz.target("softmax", dtypes=["fp32"], backward=False, refuses=["must be contiguous"])
def my_softmax(x: torch.Tensor) -> torch.Tensor:
    return torch.ops.my_softmax.forward(x)
