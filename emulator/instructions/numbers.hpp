// FP16 and BF16, and the GPU's ways with FP32. There are no branches that vector code cannot take.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>

#include "emulator/program/kernel.hpp"

namespace kernfuzz::emulator {

inline constexpr uint32_t kSignBit = 0x80000000;
inline constexpr uint32_t kExponentBits = 0x7f800000;
inline constexpr uint32_t kHalfSignBit = 0x8000;
inline constexpr uint32_t kHalfNan = 0x7fff;

inline uint32_t bits_of(float x) { return std::bit_cast<uint32_t>(x); }
inline float float_of(uint32_t bits) { return std::bit_cast<float>(bits); }

/// A GPU's FP32 arithmetic gives only this NaN.
inline float canonical(float x) { return float_of(std::isnan(x) ? 0x7fffffff : bits_of(x)); }

inline float flushed(float x) {
  return float_of(bits_of(x) & ((bits_of(x) & kExponentBits) == 0 ? kSignBit : ~0U));
}

template <typename T>
T saturated(T x) {
  return x > 0 ? (x < 1 ? x : 1) : 0;
}

/// NaN only if both are, and -0 is less than +0.
template <typename T>
T lesser(T a, T b) {
  return a < b || std::isnan(b) || (a == b && std::signbit(a)) ? a : b;
}

template <typename T>
T greater(T a, T b) {
  return a > b || std::isnan(b) || (a == b && std::signbit(b)) ? a : b;
}

/// `exact + rest` rounded to odd, after which rounding to a half is as if done once.
inline float rounded_to_odd(double exact, double rest = 0) {
  const auto nearest = static_cast<float>(exact);
  const double error = (exact - nearest) + rest;
  const uint32_t bits = bits_of(nearest);
  const bool above = error > 0;
  const bool below = error < 0;
  const bool overshot = (bits & kSignBit) != 0 ? above : below;
  return float_of((bits - (overshot ? 1 : 0)) | (above || below ? 1 : 0));
}

/// The bits of the nearest TF32, with ties to even.
inline uint32_t nearest_tf32(float x) {
  const uint32_t bits = bits_of(canonical(x));
  return (std::isfinite(x) ? bits + 0xfff + (bits >> 13U & 1U) : bits) & ~0x1fffU;
}

/// Each reads the low 16 bits, and rounds to nearest even.
struct Fp16 {
  static constexpr uint32_t kOne = 0x3c00;
  static constexpr uint32_t kInfinity = 0x7c00;

  static float widen(uint32_t half) {
    const uint32_t size = half & 0x7fff;
    const uint32_t normal = (size << 13U) + (size >= kInfinity ? 224U << 23U : 112U << 23U);
    const uint32_t subnormal = bits_of(static_cast<float>(static_cast<int32_t>(size)) * 0x1p-24F);
    return float_of((size < 0x400 ? subnormal : normal) | (half & kHalfSignBit) << 16U);
  }

  static uint32_t narrow(float x) {
    const uint32_t size = bits_of(x) & ~kSignBit;
    const uint32_t normal = (size - (112U << 23U) + 0xfff + (size >> 13U & 1U)) >> 13U;
    // The last place of 0.5 is that of a subnormal half.
    const uint32_t subnormal = bits_of(float_of(size) + 0.5F) - bits_of(0.5F);
    const uint32_t half =
        size < 113U << 23U ? subnormal : (normal < kInfinity ? normal : kInfinity);
    return size > kExponentBits ? kHalfNan : half | (bits_of(x) >> 16U & kHalfSignBit);
  }
};

struct Bf16 {
  static constexpr uint32_t kOne = 0x3f80;
  static constexpr uint32_t kInfinity = 0x7f80;

  static float widen(uint32_t half) { return float_of(half << 16U); }

  static uint32_t narrow(float x) {
    const uint32_t bits = bits_of(x);
    return std::isnan(x) ? kHalfNan : (bits + 0x7fff + (bits >> 16U & 1U)) >> 16U;
  }
};

template <typename Format>
uint32_t flushed_half(uint32_t half) {
  return (half & Format::kInfinity) == 0 ? half & kHalfSignBit : half;
}

/// a * b + c, rounded once. The product is exact in FP64, and TwoSum gives what the sum loses.
template <typename Format>
uint32_t fused_half(float a, float b, float c) {
  const double product = static_cast<double>(a) * b;
  const double sum = product + c;
  const double part = sum - product;
  return Format::narrow(rounded_to_odd(sum, (product - (sum - part)) + (c - part)));
}

}  // namespace kernfuzz::emulator
