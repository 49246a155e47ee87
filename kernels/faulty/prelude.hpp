// What the patched kernels include. It is precompiled, since there are dozens of them.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <tuple>
#include <vector>

#include "kernels/cpu/arguments.hpp"
#include "kernels/cpu/cached_attention.hpp"
#include "kernels/cpu/dropout_attention.hpp"
#include "kernels/cpu/quantize.hpp"
#include "kernels/cpu/scaled_softmax.hpp"
#include "kernels/cpu/simd.hpp"
#include "kernels/cpu/sparse_attention.hpp"
#include "kernels/cpu/stages.hpp"
#include "kernels/cpu/targets.hpp"

namespace kernfuzz::cpu {

/// For faults that keep a value in 16 bits.
inline void round_to(DType dtype, float* values, int64_t n) {
  if (dtype == DType::fp32) return;
  std::vector<uint16_t> halves(n);
  const Line line = contiguous(halves.data(), dtype, {n}).line();
  store(values, n, line);
  load(line, n, values);
}

/// As a cast that only shifts the bits does. It leaves other dtypes alone.
inline void truncate_to_bf16(DType dtype, float* values, int64_t n) {
  for (int64_t i = 0; dtype == DType::bf16 && i < n; ++i)
    values[i] = std::bit_cast<float>(std::bit_cast<uint32_t>(values[i]) & 0xffff0000U);
}

}  // namespace kernfuzz::cpu
