// An adapter to start from. Put your kernel in place of this one, and run: kernfuzz fuzz THIS_FILE
// Each code and each scale is judged. For INT8, NVFP4 and the MX formats, see docs/quantized.md.
#include <cuda_fp8.h>

#include <kernfuzz/target.hpp>

// One warp for each row.
__global__ void rms_norm(__nv_fp8_e4m3* out, float* scales, const float* x, const float* weight,
                         int width, float eps) {
  x += int64_t{blockIdx.x} * width;
  out += int64_t{blockIdx.x} * width;
  float squares = 0;
  float amax = 0;
  for (int i = threadIdx.x; i < width; i += 32) {
    squares += x[i] * x[i];
    amax = fmaxf(amax, fabsf(x[i] * weight[i]));
  }
  for (int step = 16; step > 0; step /= 2) {
    squares += __shfl_xor_sync(0xffffffff, squares, step);
    amax = fmaxf(amax, __shfl_xor_sync(0xffffffff, amax, step));
  }
  const float rstd = rsqrtf(squares / width + eps);
  const float scale = amax * rstd / 448;
  if (threadIdx.x == 0) scales[blockIdx.x] = scale;
  for (int i = threadIdx.x; i < width; i += 32)
    out[i] = __nv_fp8_e4m3(scale == 0 ? 0 : x[i] * weight[i] * rstd / scale);
}

KERNFUZZ_TARGET("my_quantized_rms_norm",
                R"({"op": "rms_norm", "dtypes": ["fp32"], "requires": ["weight"],
                    "quantize": {"format": "fp8_e4m3", "scale": "row"}})",
                call) {
  const auto x = call.input("x");
  rms_norm<<<x.size(0), 32, 0, call.stream<cudaStream_t>()>>>(
      call.output("out"), call.output("out_scale"), x, call.input("weight"), x.size(1),
      call.number("eps"));
}
