// LayerNorm and RMSNorm with an NVFP4 output. For each 16 results y, with a global scale g:
//   scale = E4M3(g max|y| / 6),  code = E2M1(y g / scale)
#include <cuda_fp8.h>

#include "kernels/cuda/norm.cuh"

namespace kernfuzz::cuda {

inline constexpr float kGreatestCode = 6;

/// Two codes in a byte, the first in its low bits. They saturate, and ties go to the even code.
__device__ inline uint32_t to_e2m1(float first, float second) {
#ifdef __CUDA_ARCH_FEAT_SM100_ALL
  uint32_t codes;
  asm("{ .reg .b8 b; cvt.rn.satfinite.e2m1x2.f32 b, %2, %1; cvt.u32.u8 %0, b; }"
      : "=r"(codes)
      : "f"(first), "f"(second));
  return codes;
#else
  // The codes 0 to 7 are 0, 0.5, 1, 1.5, 2, 3, 4 and 6.
  const auto code = [](float value) {
    const float size = fabsf(value);
    return (size > 0.25F) + (size >= 0.75F) + (size > 1.25F) + (size >= 1.75F) + (size > 2.5F) +
           (size >= 3.5F) + (size > 5) + (signbit(value) ? 8 : 0);
  };
  return code(first) | code(second) << 4;
#endif
}

/// It compares bits, in which a NaN is the greatest. So a NaN reaches the scale.
struct GreaterMagnitude {
  __device__ float operator()(float a, float b) const {
    return __int_as_float(max(__float_as_int(fabsf(a)), __float_as_int(fabsf(b))));
  }
};

/// A tile holds 4 scales of each of 128 rows: rows 0, 32, 64 and 96 first, then 1, 33, 65 and 97.
__device__ inline int64_t place_of_scale(const Nvfp4& q, int64_t row, int k, int blocks) {
  if (!q.tiled) return row * blocks + k;
  const int64_t tile = row / 128 * ceil_div(blocks, 4) + k / 4;
  return tile * 512 + row % 32 * 16 + row % 128 / 32 * 4 + k % 4;
}

__global__ void normalise_to_nvfp4(const Norm p, const Nvfp4 q) {
  const int row = own_row();
  const int width = row < p.batches * p.batch_rows ? p.width : 0;
  const Line x = line_of(p.x, row, width);
  const float mean =
      p.centred ? reduce_row(width, Plus{}, [&](int j) { return load(x, j); }) / p.width : 0;
  const float squares = reduce_row(width, Plus{}, [&](int j) {
    const Pack centred = load(x, j) - mean;
    return centred * centred;
  });
  const float rstd = rsqrtf(squares / p.width + p.eps);
  const float global_scale = q.global_scale != nullptr ? *q.global_scale : 1;

  // Two lanes share a scale. Those past the row's end stay for the shuffle.
  for (int start = 0; start < p.width; start += column_step()) {
    const int j = start + first_column();
    Pack y;
    if (j < width) y = scale_and_shift(p, (load(x, j) - mean) * rstd, row, j);
    const float amax = across_lanes(fold(0, y, kPack, GreaterMagnitude{}), 2, GreaterMagnitude{});
    if (j >= width) continue;
    const __nv_fp8_e4m3 stored(amax * global_scale / kGreatestCode);
    if (j % kNvfp4Block == 0)
      q.scales[place_of_scale(q, row, j / kNvfp4Block, width / kNvfp4Block)] = stored.__x;
    const auto scale = static_cast<float>(stored);
    y = y * (scale == 0 ? 0 : global_scale / scale);
    uint32_t codes = 0;
    for (int i = 0; i < kPack; i += 2) codes |= to_e2m1(y[i], y[i + 1]) << 4 * i;
    q.codes[(int64_t{row} * width + j) / kPack] = codes;
  }
}

void nvfp4_norm_forward(const Norm& p, const Nvfp4& q, cudaStream_t stream) {
  const int rows = p.batches * p.batch_rows;
  if (q.tiled) {
    const size_t padded = size_t{1} * round_up(rows, 128) * round_up(p.width / kNvfp4Block, 4);
    cudaMemsetAsync(q.scales, 0, padded, stream);
  }
  const RowLaunch launch = launch_for(rows, p.width, p.x.dtype);
  normalise_to_nvfp4<<<launch.grid, launch.block, 0, stream>>>(p, q);
}

}  // namespace kernfuzz::cuda
