// The number formats. These functions run for every element, so they are inline.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <string_view>

namespace kernfuzz {

enum class DType : uint8_t {
  fp32,
  fp16,
  bf16,
  boolean,
  int32,
  fp4_e2m1,
  int8,
  fp8_e4m3,  ///< It has a NaN, and no infinity.
  fp8_e5m2,
  fp8_e8m0,  ///< The powers of two, and a NaN: the scale of an MX block.
};

inline constexpr std::array<std::string_view, 10> kDTypeNames{
    "fp32",     "fp16", "bf16",     "bool",     "int32",
    "fp4_e2m1", "int8", "fp8_e4m3", "fp8_e5m2", "fp8_e8m0"};
/// Those that a case itself may have.
inline constexpr std::array kFloatTypes{DType::fp32, DType::fp16, DType::bf16};

struct NumberFormat {
  int bits;
  double epsilon;  ///< From 1 to the next number.
  double least_normal;
  double largest;
};

inline const NumberFormat& format_of(DType dtype) {
  // Integers round as numbers that are all 1 apart. Values are held as floats, so they end at 2^24.
  static constexpr std::array<NumberFormat, kDTypeNames.size()> kFormats{
      {{32, 0x1p-23, 0x1p-126, 0x1.fffffep127},
       {16, 0x1p-10, 0x1p-14, 65504},
       {16, 0x1p-7, 0x1p-126, 0x1.fep127},
       {8, 1, 1, 1},
       {32, 0x1p-23, 0x1p23, 0x1p24},
       {4, 0.5, 1, 6},
       {8, 0x1p-7, 0x1p7, 127},
       {8, 0x1p-3, 0x1p-6, 448},
       {8, 0x1p-2, 0x1p-14, 57344},
       {8, 1, 0x1p-127, 0x1p127}}};
  return kFormats[static_cast<size_t>(dtype)];
}

inline std::string_view name_of(DType dtype) { return kDTypeNames[static_cast<size_t>(dtype)]; }
/// Of so many elements, side by side. The first of those that share a byte has its low bits.
inline int64_t bytes_of(DType dtype, int64_t count = 1) {
  return (count * format_of(dtype).bits + 7) / 8;
}
/// Whether it is one of `kFloatTypes`.
constexpr bool is_float(DType dtype) { return dtype < DType::boolean; }
constexpr bool is_fp8(DType dtype) { return dtype >= DType::fp8_e4m3; }
constexpr bool has_nan(DType dtype) { return is_float(dtype) || is_fp8(dtype); }
constexpr bool has_infinity(DType dtype) { return is_float(dtype) || dtype == DType::fp8_e5m2; }
inline double largest(DType dtype) { return format_of(dtype).largest; }

/// The greatest relative error of one rounding to nearest.
inline double unit_roundoff(DType dtype) { return format_of(dtype).epsilon / 2; }

/// The greatest absolute error near zero. FP32 and BF16 may flush their subnormals.
inline double underflow(DType dtype) {
  const bool flushes = dtype == DType::fp32 || dtype == DType::bf16;
  return format_of(dtype).least_normal * (flushes ? 1 : format_of(dtype).epsilon);
}

/// The distance from `value` to the next number of greater magnitude.
inline double ulp(const NumberFormat& format, double value) {
  constexpr uint64_t kExponentBits = 0x7ffULL << 52U;
  const auto binade = std::bit_cast<double>(std::bit_cast<uint64_t>(value) & kExponentBits);
  return (binade < format.least_normal ? format.least_normal : binade) * format.epsilon;
}
inline double ulp(DType dtype, double value) { return ulp(format_of(dtype), value); }

/// Rounds a finite magnitude to nearest, with ties to even and no greatest number.
inline double round_magnitude(const NumberFormat& format, double exact) {
  // Doubles near this shift are one ulp of the format apart, so the sum does the rounding.
  const double shift = ulp(format, exact) * 0x1p52;
  return (exact + shift) - shift;
}

/// Rounds once, to nearest with ties to even. Every value of every dtype is exact in a float.
inline float round_to(DType dtype, double value) {
  if (dtype == DType::boolean) return value != 0 ? 1 : 0;
  if (std::isnan(value)) return NAN;
  if (dtype == DType::int8 && std::nearbyint(value) == -128) return -128;
  const double rounded = round_magnitude(format_of(dtype), std::min(std::abs(value), 0x1p128));
  return static_cast<float>(std::copysign(rounded > largest(dtype) ? INFINITY : rounded, value));
}

/// The nearest finite value of a floating-point format. It has no branch, so loops vectorise.
inline float saturate(const NumberFormat& format, double value) {
  const double magnitude = std::abs(value) > format.largest ? format.largest : std::abs(value);
  return static_cast<float>(std::copysign(round_magnitude(format, magnitude), value));
}

/// The nearest finite value of `dtype`.
inline float saturate(DType dtype, double value) {
  return round_to(dtype, std::clamp(value, -largest(dtype), largest(dtype)));
}

/// By their codes. The fourth bit is the sign.
inline constexpr std::array<float, 8> kFp4Magnitudes{0, 0.5, 1, 1.5, 2, 3, 4, 6};

// FP16's exponent bias is 112 less than FP32's, and its fraction is 13 bits shorter.
inline constexpr uint32_t kFp16Rebias = 112U << 10U;

/// What the format lacks becomes a NaN; in E8M0, 0 becomes its least value.
inline uint32_t encode_fp8(DType dtype, float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if (dtype == DType::fp8_e8m0) return (bits >> 23U) & 0xffU;
  const uint32_t sign = (bits >> 24U) & 0x80U;
  if (std::isinf(value) && dtype == DType::fp8_e5m2) return sign | 0x7cU;
  if (!std::isfinite(value)) return sign | 0x7fU;
  // Each binade from the least normal one has 1 / epsilon codes, as the subnormals have.
  const NumberFormat& format = format_of(dtype);
  const double step = ulp(format, value);
  const int binade = std::ilogb(step / ulp(format, 0));
  return sign | static_cast<uint32_t>(binade / format.epsilon + std::abs(value) / step);
}

inline float decode_fp8(DType dtype, uint32_t bits) {
  if (dtype == DType::fp8_e8m0)
    return bits == 0xffU ? NAN : std::ldexp(1.0F, static_cast<int>(bits) - 127);
  const NumberFormat& format = format_of(dtype);
  const auto steps = static_cast<int>(1 / format.epsilon);
  const auto code = static_cast<int>(bits & 0x7fU);
  const int binade = std::max(code / steps - 1, 0);
  double magnitude = std::ldexp((code - binade * steps) * ulp(format, 0), binade);
  if (magnitude > format.largest) magnitude = code == 0x7c ? INFINITY : NAN;
  return static_cast<float>((bits & 0x80U) != 0 ? -magnitude : magnitude);
}

/// The bits of a value that is exact in `dtype`.
inline uint32_t encode(DType dtype, float value) {
  if (is_fp8(dtype)) return encode_fp8(dtype, value);
  if (dtype == DType::int8) return static_cast<uint8_t>(static_cast<int8_t>(value));
  const auto bits = std::bit_cast<uint32_t>(value);
  if (dtype == DType::boolean) return value != 0 ? 1 : 0;
  if (dtype == DType::int32) return static_cast<uint32_t>(static_cast<int32_t>(value));
  if (dtype == DType::fp4_e2m1) {
    const auto code =
        std::ranges::lower_bound(kFp4Magnitudes, std::abs(value)) - kFp4Magnitudes.begin();
    return (bits >> 31U << 3U) | static_cast<uint32_t>(code);
  }
  if (dtype != DType::fp16) return bits >> (dtype == DType::bf16 ? 16U : 0U);
  const uint32_t sign = (bits >> 16U) & 0x8000U;
  const uint32_t magnitude = bits & 0x7fffffffU;
  // In the sum, FP16's least subnormal is the last bit.
  const uint32_t subnormal = std::bit_cast<uint32_t>(std::abs(value) + 0.5F) & 0x3ffU;
  const uint32_t finite = magnitude < 0x38800000U ? subnormal : (magnitude >> 13U) - kFp16Rebias;
  const uint32_t special = magnitude > 0x7f800000U ? 0x7e00U : 0x7c00U;
  return sign | (magnitude < 0x7f800000U ? finite : special);
}

inline float decode(DType dtype, uint32_t bits) {
  if (is_fp8(dtype)) return decode_fp8(dtype, bits);
  if (dtype == DType::int8) return static_cast<float>(static_cast<int8_t>(bits));
  if (dtype == DType::boolean) return bits != 0 ? 1 : 0;
  if (dtype == DType::int32) return static_cast<float>(static_cast<int32_t>(bits));
  if (dtype == DType::fp4_e2m1)
    return ((bits & 8U) != 0 ? -1.0F : 1.0F) * kFp4Magnitudes[bits & 7U];
  if (dtype != DType::fp16) return std::bit_cast<float>(bits << (dtype == DType::bf16 ? 16U : 0U));
  const uint32_t sign = (bits & 0x8000U) << 16U;
  const uint32_t magnitude = bits & 0x7fffU;
  const uint32_t wide =
      magnitude >= 0x7c00U ? 0x7f800000U | (magnitude << 13U) : (magnitude + kFp16Rebias) << 13U;
  const float subnormal = static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24F;
  return std::bit_cast<float>(sign |
                              (magnitude < 0x400U ? std::bit_cast<uint32_t>(subnormal) : wide));
}

}  // namespace kernfuzz
