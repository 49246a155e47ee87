// An adapter to start from. Put your kernel in place of this one, and run: kernfuzz fuzz THIS_FILE
// It runs on a GPU if there is one, and is emulated if not. Every tensor is in device memory.
// The kernel works in place: residual += x, and then x = rms_norm(residual) * weight.
// If yours has buffers of its own, drop "in_place", and pass it call.output("out") and
// call.output("residual_out").
#include <kernfuzz/target.hpp>

__device__ float warp_sum(float value) {
  for (int step = 16; step > 0; step /= 2) value += __shfl_xor_sync(0xffffffff, value, step);
  return value;
}

// One warp for each row.
__global__ void fused_add_rmsnorm(float* x, float* residual, float* rstds, const float* weight,
                                  int64_t x_stride, int64_t residual_stride, int width, float eps) {
  x += blockIdx.x * x_stride;
  residual += blockIdx.x * residual_stride;
  float squares = 0;
  for (int i = threadIdx.x; i < width; i += 32) {
    const float sum = x[i] + residual[i];
    residual[i] = sum;
    squares += sum * sum;
  }
  const float rstd = rsqrtf(warp_sum(squares) / width + eps);
  if (threadIdx.x == 0) rstds[blockIdx.x] = rstd;
  for (int i = threadIdx.x; i < width; i += 32) x[i] = residual[i] * rstd * weight[i];
}

KERNFUZZ_TARGET("my_fused_add_rms_norm",
                R"({"op": "rms_norm", "dtypes": ["fp32"], "requires": ["weight", "residual"],
                    "takes": ["strides"], "outputs": ["residual_out", "rstd"],
                    "in_place": {"out": "x", "residual_out": "residual"}})",
                call) {
  const auto x = call.input("x");
  const auto residual = call.input("residual");
  fused_add_rmsnorm<<<x.size(0), 32, 0, call.stream<cudaStream_t>()>>>(
      x, residual, call.output("rstd"), call.input("weight"), x.stride(0), residual.stride(0),
      x.size(1), call.number("eps"));
}
