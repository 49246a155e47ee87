// CUDA's headers convert with an instruction on the device, and in software on the host.
#include <cuda_fp4.h>
#include <cuda_fp6.h>
#include <cuda_fp8.h>

#include "check.cuh"

constexpr int kInputs = 3 << 16;
constexpr int kResults = 16;

__host__ __device__ unsigned bits_of(__half2_raw pair) { return pair.x | pair.y << 16; }

// Every BF16, and the FP32 on either side of it, so that each tie is tried three ways.
__host__ __device__ void convert(int i, unsigned* out) {
  const unsigned bits = (static_cast<unsigned>(i / 3) << 16) + i % 3 - 1;
  float2 pair{0, 1.5F};
  memcpy(&pair.x, &bits, sizeof bits);
  const auto half = static_cast<unsigned short>(i);
  __half2_raw halves;
  halves.x = half;
  halves.y = 0xc200;
  for (const auto format : {__NV_E4M3, __NV_E5M2}) {
    *out++ = __nv_cvt_float2_to_fp8x2(pair, __NV_SATFINITE, format);
    *out++ = __nv_cvt_halfraw2_to_fp8x2(halves, __NV_SATFINITE, format);
    *out++ = bits_of(__nv_cvt_fp8x2_to_halfraw2(half, format));
  }
  for (const auto format : {__NV_E2M3, __NV_E3M2}) {
    *out++ = __nv_cvt_float2_to_fp6x2(pair, format, cudaRoundNearest);
    *out++ = bits_of(__nv_cvt_fp6x2_to_halfraw2(half & 0x3f3f, format));
  }
  *out++ = __nv_cvt_float2_to_fp4x2(pair, __NV_E2M1, cudaRoundNearest);
  *out++ = bits_of(__nv_cvt_fp4x2_to_halfraw2(half & 0xff, __NV_E2M1));
  *out++ = __nv_cvt_float2_to_e8m0x2(pair, __NV_SATFINITE, cudaRoundPosInf);
  *out++ = __nv_cvt_float2_to_e8m0x2(pair, __NV_NOSAT, cudaRoundPosInf);
  *out++ = __nv_cvt_float2_to_e8m0x2(pair, __NV_SATFINITE, cudaRoundZero);
  const __nv_bfloat162_raw scales = __nv_cvt_e8m0x2_to_bf162raw(half);
  *out++ = scales.x | scales.y << 16;
}

__global__ void convert_all(unsigned* results) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  convert(i, results + i * kResults);
}

int main() {
  unsigned* results = nullptr;
  CHECK_OK(cudaMallocManaged(&results, sizeof(unsigned) * kInputs * kResults));
  convert_all<<<kInputs / 256, 256>>>(results);
  CHECK_OK(cudaDeviceSynchronize());
  for (int i = 0; i < kInputs; ++i) {
    unsigned wanted[kResults];
    convert(i, wanted);
    for (int j = 0; j < kResults; ++j) {
      if (results[i * kResults + j] == wanted[j]) continue;
      printf("result %d of input %#x is %#x, and not %#x\n", j, i, results[i * kResults + j],
             wanted[j]);
      return 1;
    }
  }
  return failures;
}
