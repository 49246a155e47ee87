// Turns rows of FP32 results into codes and scales.
#pragma once

#include "kernels/cpu/kernels.hpp"

namespace kernfuzz::cpu {

enum class Format : uint8_t { e4m3, e5m2, int8, e2m1, e8m0, fp32 };
enum class ScaleRounding : uint8_t { nearest, up, down };

struct Quantize {
  Tensor y;        ///< [rows, width], contiguous FP32.
  uint8_t* codes;  ///< Contiguous. Two of FP4 share a byte, the first in its low bits.
  void* scales;    ///< Null if the scale is given.
  Format code_format;
  Format scale_format;
  int64_t block;  ///< The elements that share a scale.
  bool swizzled;
  ScaleRounding rounding;
  float least_scale;
  float given_scale;
  float global_scale;
  float amax_limit;
};

void quantize_forward(const Quantize& q, Scratch scratch);

/// Adds RMSNorm or LayerNorm, followed by `forward`, as a target.
bool add_quantize(const char* name, decltype(quantize_forward)* forward, bool centred = false);
/// Likewise for attention over a cache, and for merge_states. Their scale is given.
bool add_quantized_attention(const char* name, decltype(quantize_forward)* forward);
bool add_quantized_merge(const char* name, decltype(quantize_forward)* forward);

}  // namespace kernfuzz::cpu
