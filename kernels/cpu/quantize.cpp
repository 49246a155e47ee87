// For each block:  scale = round(amax global_scale / greatest code),  code = y global_scale / scale
#include "kernels/cpu/quantize.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace kernfuzz::cpu {
namespace {

struct SmallFloat {
  int sign_bit;
  int fraction_bits;
  int least_exponent;  ///< Of its least normal number.
  float greatest;
};

SmallFloat layout_of(Format format) {
  if (format == Format::e2m1) return {3, 1, 0, 6};
  if (format == Format::e5m2) return {7, 2, -14, 57344};
  return format == Format::int8 ? SmallFloat{7, 7, 7, 127} : SmallFloat{7, 3, -6, 448};
}

struct Code {
  uint8_t bits;
  float value;
};

/// The nearest, with ties to even. A NaN stays one in FP8, and is 0 in the other formats.
Code code_of(Format format, float exact) {
  const SmallFloat f = layout_of(format);
  if (std::isnan(exact)) return {static_cast<uint8_t>(format <= Format::e5m2 ? 0x7f : 0), exact};
  const float magnitude = std::min(std::abs(exact), f.greatest);
  const int exponent = std::max(std::ilogb(magnitude), f.least_exponent);
  const float steps = std::nearbyint(std::ldexp(magnitude, f.fraction_bits - exponent));
  const float value = std::copysign(std::ldexp(steps, exponent - f.fraction_bits), exact);
  if (format == Format::int8) return {static_cast<uint8_t>(static_cast<int>(value)), value};
  const int bits = ((exponent - f.least_exponent) << f.fraction_bits) + static_cast<int>(steps);
  return {static_cast<uint8_t>(bits | (exact < 0 ? 1 << f.sign_bit : 0)), value};
}

/// Unlike fmax, it keeps a NaN.
float amax_of(const float* y, int64_t count) {
  float amax = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (std::abs(y[i]) > amax || std::isnan(y[i])) amax = std::abs(y[i]);
  }
  return amax;
}

float scale_for(const Quantize& q, float amax) {
  float divisor = layout_of(q.code_format).greatest;
  if (q.rounding == ScaleRounding::down) divisor = std::ldexp(1.0F, std::ilogb(divisor));
  const float scale =
      std::max(std::min(amax, q.amax_limit) * q.global_scale / divisor, q.least_scale);
  if (q.rounding == ScaleRounding::nearest || scale == 0 || !std::isfinite(scale)) return scale;
  const float below = std::ldexp(1.0F, std::ilogb(scale));
  return q.rounding == ScaleRounding::up && below < scale ? 2 * below : below;
}

/// Returns the scale as it was stored.
float store_scale(const Quantize& q, int64_t place, float scale) {
  auto* bytes = static_cast<uint8_t*>(q.scales);
  if (q.scale_format == Format::fp32) return static_cast<float*>(q.scales)[place] = scale;
  if (q.scale_format == Format::e8m0) {
    const int exponent = std::isfinite(scale) ? std::max(std::ilogb(scale), -127) : 128;
    bytes[place] = static_cast<uint8_t>(exponent + 127);
    return std::ldexp(1.0F, exponent);
  }
  const Code code = code_of(q.scale_format, scale);
  bytes[place] = code.bits;
  return code.value;
}

/// A tile holds 4 scales of each of 128 rows: rows 0, 32, 64 and 96 first, then 1, 33, 65 and 97.
int64_t place_of_scale(const Quantize& q, int64_t row, int64_t k, int64_t blocks) {
  if (!q.swizzled) return row * blocks + k;
  const int64_t tile = row / 128 * ((blocks + 3) / 4) + k / 4;
  return tile * 512 + row % 32 * 16 + row % 128 / 32 * 4 + k % 4;
}

void store_codes(const Quantize& q, const float* y, int64_t first, int64_t count, float scale) {
  const float factor = scale == 0 ? 0 : q.global_scale / scale;
  const auto bits = [&](int64_t i) { return code_of(q.code_format, y[i] * factor).bits; };
  if (q.code_format == Format::e2m1) {
    for (int64_t i = first; i < first + count; i += 2) q.codes[i / 2] = bits(i) | bits(i + 1) << 4;
  } else {
    for (int64_t i = first; i < first + count; ++i) q.codes[i] = bits(i);
  }
}

}  // namespace

void quantize_forward(const Quantize& q, Scratch /*scratch*/) {
  const auto* y = reinterpret_cast<const float*>(q.y.data);
  const int64_t rows = q.y.shape[0];
  const int64_t blocks = q.y.width() / q.block;
  if (q.swizzled && rows > 0) {
    const int64_t padded = (rows + 127) / 128 * 128 * ((blocks + 3) / 4 * 4);
    std::memset(q.scales, 0, padded * (q.scale_format == Format::fp32 ? 4 : 1));
  }
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t k = 0; k < blocks; ++k) {
      const int64_t first = (row * blocks + k) * q.block;
      float scale = q.given_scale;
      if (q.scales != nullptr) {
        scale = scale_for(q, amax_of(y + first, q.block));
        scale = store_scale(q, place_of_scale(q, row, k, blocks), scale);
      }
      store_codes(q, y, first, q.block, scale);
    }
  }
}

}  // namespace kernfuzz::cpu
