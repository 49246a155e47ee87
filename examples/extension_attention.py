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

// One warp for each query, with an online softmax. Its lanes share the head's dimension.
__global__ void attend(float* out, const float* q, const float* k, const float* v, int length,
                       int dim, float scale, bool causal) {
  const int64_t row = blockIdx.x;
  q += row * dim;
  out += row * dim;
  k += row / length * length * dim;
  v += row / length * length * dim;
  const int keys = causal ? row % length + 1 : length;
  float top = -INFINITY;
  float sum = 0;
  for (int d = threadIdx.x; d < dim; d += 32) out[d] = 0;
  for (int key = 0; key < keys; ++key, k += dim, v += dim) {
    float dot = 0;
    for (int d = threadIdx.x; d < dim; d += 32) dot += q[d] * k[d];
    // Were this product fused into the subtraction below, the top score would not cancel.
    const float score = __fmul_rn(warp_sum(dot), scale);
    const float new_top = fmaxf(top, score);
    const float fade = expf(top - new_top);
    const float weight = expf(score - new_top);
    for (int d = threadIdx.x; d < dim; d += 32) out[d] = out[d] * fade + weight * v[d];
    sum = sum * fade + weight;
    top = new_top;
  }
  for (int d = threadIdx.x; d < dim; d += 32) out[d] /= sum;
}

static float* floats(const Tensor& tensor) { return static_cast<float*>(tensor.data_ptr()); }

static cudaStream_t stream_of(const Tensor& tensor) {
  void* stream = nullptr;
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(tensor.get_device_index(), &stream));
  return static_cast<cudaStream_t>(stream);
}

Tensor forward(Tensor q, Tensor k, Tensor v, double scale, bool causal) {
  STD_TORCH_CHECK(q.is_contiguous(), "q must be contiguous");
  Tensor out = torch::stable::empty_like(q);
  attend<<<q.numel() / q.size(3), 32, 0, stream_of(q)>>>(
      floats(out), floats(q), floats(k), floats(v), q.size(2), q.size(3), scale, causal);
  return out;
}

STABLE_TORCH_LIBRARY(my_attention, m) {
  m.def("forward(Tensor q, Tensor k, Tensor v, float scale, bool causal) -> Tensor");
}
STABLE_TORCH_LIBRARY_IMPL(my_attention, CUDA, m) { m.impl("forward", TORCH_BOX(&forward)); }
"""

load_inline(
    "my_attention",
    cpp_sources="",
    cuda_sources=SOURCE,
    extra_cuda_cflags=["-DUSE_CUDA"],
    no_implicit_headers=True,
    is_python_module=False,
)


# q, k and v are [B,H,L,D]. A kernel for only some sizes says so: sizes={"head_dim": [64, 128]}.
# For a backward pass, call a torch.autograd.Function and take out backward=False.
@kernfuzz.target("attention", dtypes=["fp32"], backward=False, refuses=["must be contiguous"])
def my_attention(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, scale: float, causal: bool
) -> torch.Tensor:
    return torch.ops.my_attention.forward(q, k, v, scale, causal)
