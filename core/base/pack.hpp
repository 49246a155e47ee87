// A vector of doubles that is written like one double, for loops with sums and maxima, which
// compilers do not vectorise by themselves.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <numbers>

#include "core/base/vectorised.hpp"

namespace kernfuzz {

template <typename T, int kCount>
struct VectorOf {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from an alias
  typedef T Type __attribute__((vector_size(kCount * sizeof(T))));
};

/// The most lanes that a `Pack` has.
inline constexpr int64_t kWidestPack = 8;

template <int kBytes>
struct Pack {
  static constexpr int64_t kLanes = kBytes / sizeof(double);
  using Doubles = typename VectorOf<double, kLanes>::Type;
  using Floats = typename VectorOf<float, kLanes>::Type;
  using Bits = typename VectorOf<int64_t, kLanes>::Type;

  struct Mask {
    Bits bits;

    KERNFUZZ_INLINE friend Mask operator&(Mask a, Mask b) { return {a.bits & b.bits}; }
    KERNFUZZ_INLINE friend Mask operator|(Mask a, Mask b) { return {a.bits | b.bits}; }
    KERNFUZZ_INLINE friend Mask operator!(Mask a) { return {~a.bits}; }
    KERNFUZZ_INLINE friend bool any(Mask a) {
#ifdef __clang__
      return __builtin_reduce_or(a.bits) != 0;
#else
      int64_t all = 0;
      for (int i = 0; i < kLanes; ++i) all |= a.bits[i];
      return all != 0;
#endif
    }
  };

  Doubles lanes;

  KERNFUZZ_INLINE Pack(double value = 0) : lanes(value - Doubles{}) {}
  KERNFUZZ_INLINE Pack(const Doubles& given) : lanes(given) {}

  KERNFUZZ_INLINE static Pack load(const double* first) {
    Doubles given;
    std::memcpy(&given, first, sizeof given);
    return given;
  }
  KERNFUZZ_INLINE static Pack load(const float* first) {
    Floats given;
    std::memcpy(&given, first, sizeof given);
    return __builtin_convertvector(given, Doubles);
  }
  /// Reads at most `room` numbers. The other lanes are zero.
  template <typename T>
  KERNFUZZ_INLINE static Pack load(const T* first, int64_t room) {
    if (room >= kLanes) [[likely]]
      return load(first);
    Pack part;
    for (int i = 0; i < kLanes; ++i) part.lanes[i] = i < room ? first[i] : 0;
    return part;
  }
  KERNFUZZ_INLINE void store(double* first) const { std::memcpy(first, &lanes, sizeof lanes); }
  KERNFUZZ_INLINE void store(float* first) const {
    const Floats narrow = __builtin_convertvector(lanes, Floats);
    std::memcpy(first, &narrow, sizeof narrow);
  }
  /// first, first + 1, ...
  KERNFUZZ_INLINE static Pack counting(int64_t first) {
    Pack steps;
    for (int i = 0; i < kLanes; ++i) steps.lanes[i] = i;
    return steps + static_cast<double>(first);
  }
  KERNFUZZ_INLINE static Mask first_lanes(int64_t count) {
    return counting(0) < static_cast<double>(count);
  }

  KERNFUZZ_INLINE friend Pack operator+(Pack a, Pack b) { return a.lanes + b.lanes; }
  KERNFUZZ_INLINE friend Pack operator-(Pack a, Pack b) { return a.lanes - b.lanes; }
  KERNFUZZ_INLINE friend Pack operator*(Pack a, Pack b) { return a.lanes * b.lanes; }
  KERNFUZZ_INLINE friend Pack operator/(Pack a, Pack b) { return a.lanes / b.lanes; }
  KERNFUZZ_INLINE Pack operator-() const { return -lanes; }
  KERNFUZZ_INLINE Pack& operator+=(Pack other) { return *this = *this + other; }
  KERNFUZZ_INLINE friend Mask operator<(Pack a, Pack b) { return {Bits(a.lanes < b.lanes)}; }
  KERNFUZZ_INLINE friend Mask operator<=(Pack a, Pack b) { return {Bits(a.lanes <= b.lanes)}; }
  KERNFUZZ_INLINE friend Mask operator>(Pack a, Pack b) { return b < a; }
  KERNFUZZ_INLINE friend Mask equal(Pack a, Pack b) { return {Bits(a.lanes == b.lanes)}; }

  KERNFUZZ_INLINE static Pack where(Mask mask, Pack yes, Pack no = 0) {
    return mask.bits ? yes.lanes : no.lanes;
  }
  KERNFUZZ_INLINE friend Pack abs(Pack a) { return Doubles(Bits(a.lanes) & INT64_MAX); }
  /// As in the standard library, these give `a` if either is NaN.
  KERNFUZZ_INLINE friend Pack max(Pack a, Pack b) { return a.lanes < b.lanes ? b.lanes : a.lanes; }
  KERNFUZZ_INLINE friend Pack min(Pack a, Pack b) { return b.lanes < a.lanes ? b.lanes : a.lanes; }

  KERNFUZZ_INLINE Pack<kBytes / 2> half(int which) const {
    Pack<kBytes / 2> part;
    for (int i = 0; i < kLanes / 2; ++i) part.lanes[i] = lanes[which * kLanes / 2 + i];
    return part;
  }
  KERNFUZZ_INLINE double sum() const {
    if constexpr (kLanes == 2) {
      return lanes[0] + lanes[1];
    } else {
      return (half(0) + half(1)).sum();
    }
  }
  KERNFUZZ_INLINE double greatest() const {
    if constexpr (kLanes == 2) {
      return lanes[0] < lanes[1] ? lanes[1] : lanes[0];
    } else {
      return max(half(0), half(1)).greatest();
    }
  }

  /// Within a few ulps. It is 0 below -708, where a double would be subnormal.
  KERNFUZZ_INLINE friend Pack exp(Pack x) {
    // x = n ln 2 + r. Adding 1.5 * 2^52 rounds to an integer, and leaves it in the low bits.
    constexpr double kRound = 0x1.8p52;
    constexpr double kLn2High = 0x1.62e42fee00000p-1;
    constexpr double kLn2Low = 0x1.a39ef35793c76p-33;
    const Pack safe = max(x, -708);
    const Pack shifted = safe * std::numbers::log2e + kRound;
    const Pack n = shifted - kRound;
    const Pack r = safe - n * kLn2High - n * kLn2Low;
    // Taylor's series, as even and odd powers, which do not wait for each other.
    const Pack s = r * r;
    Pack even = 1.0 / 479001600;
    Pack odd = 1.0 / 39916800;
    even = (((even * s + 1.0 / 3628800) * s + 1.0 / 40320) * s + 1.0 / 720) * s + 1.0 / 24;
    odd = (((odd * s + 1.0 / 362880) * s + 1.0 / 5040) * s + 1.0 / 120) * s + 1.0 / 6;
    const Pack series = ((even * s + 0.5) * s + 1) + (odd * s + 1) * r;
    using Words = typename VectorOf<uint64_t, kLanes>::Type;
    const Pack power = Doubles((Words(shifted.lanes) + 1023U) << 52U);
    return where(x < -708, 0, where(x > 709, INFINITY, series * power));
  }

  /// Within 2^-51 of the right value, which near zero is not a relative error.
  KERNFUZZ_INLINE friend Pack tanh(Pack x) {
    const Pack decay = exp(-2 * abs(x));
    const Pack magnitude = (1 - decay) / (1 + decay);
    return where(x < 0, -magnitude, magnitude);
  }
};

}  // namespace kernfuzz
