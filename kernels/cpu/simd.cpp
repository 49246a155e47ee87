// Highway compiles this file once for each instruction set.
#include "kernels/cpu/simd.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

// These need nothing newer than AVX-512, and keep vectors in arrays, which scalable ones forbid.
#define HWY_DISABLED_TARGETS \
  ((HWY_AVX3 - 1) | HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace kernfuzz::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::CappedTag<float, kMaxLanes>;
using IntTag = hn::RebindToSigned<FloatTag>;
using Floats = hn::Vec<FloatTag>;
using Ints = hn::Vec<IntTag>;
constexpr FloatTag kFloats;
constexpr IntTag kInts;
constexpr int64_t kLanes = hn::MaxLanes(kFloats);

HWY_INLINE Floats splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Ints ints(int32_t value) { return hn::Set(kInts, value); }
HWY_INLINE Ints bits_of(Floats x) { return hn::BitCast(kInts, x); }
HWY_INLINE Floats from_bits(Ints x) { return hn::BitCast(kFloats, x); }

// Narrow integers travel in 32-bit lanes, so that every array advances by the same count.
HWY_INLINE Floats load(const float* x) { return hn::LoadU(kFloats, x); }
template <typename Narrow>
HWY_INLINE Ints load(const Narrow* x) {
  return hn::PromoteTo(kInts, hn::LoadU(hn::Rebind<Narrow, FloatTag>(), x));
}
HWY_INLINE void store(Floats x, float* out) { hn::StoreU(x, kFloats, out); }
HWY_INLINE void store(Ints x, uint16_t* out) {
  const hn::Rebind<uint16_t, FloatTag> halves;
  hn::StoreU(hn::DemoteTo(halves, x), halves, out);
}

// The page after a tail may not be mapped, so it takes a mask, or goes through the stack.
#if HWY_ARCH_X86 && HWY_TARGET == HWY_AVX3
HWY_INLINE Floats load_tail(const float* x, int64_t n) {
  return hn::MaskedLoad(hn::FirstN(kFloats, n), kFloats, x);
}
HWY_INLINE Ints load_tail(const uint16_t* x, int64_t n) {
  const hn::Rebind<uint16_t, FloatTag> halves;
  return hn::PromoteTo(kInts, hn::MaskedLoad(hn::FirstN(halves, n), halves, x));
}
HWY_INLINE void store_tail(Floats x, int64_t n, float* out) {
  hn::BlendedStore(x, hn::FirstN(kFloats, n), kFloats, out);
}
HWY_INLINE void store_tail(Ints x, int64_t n, uint16_t* out) {
  const hn::Rebind<uint16_t, FloatTag> halves;
  hn::BlendedStore(hn::DemoteTo(halves, x), hn::FirstN(halves, n), halves, out);
}
#endif
template <typename T>
HWY_INLINE auto load_tail(const T* x, int64_t n) {
  std::array<T, kLanes> padded{};
  std::copy_n(x, n, padded.data());
  return load(padded.data());
}
template <typename Vector, typename T>
HWY_INLINE void store_tail(Vector x, int64_t n, T* out) {
  std::array<T, kLanes> padded;
  store(x, padded.data());
  std::copy_n(padded.data(), n, out);
}

/// out[i] = function(in[i]...)
template <typename Function, typename Out, typename... In>
HWY_INLINE void map(Function function, int64_t n, Out* out, const In*... in) {
  int64_t i = 0;
  for (; i + kLanes <= n; i += kLanes) store(function(load(in + i)...), out + i);
  if (i < n) store_tail(function(load_tail(in + i, n - i)...), n - i, out + i);
}

HWY_INLINE float sum_lanes(Floats x) { return hn::GetLane(hn::SumOfLanes(kFloats, x)); }

/// The sum that `add(total, in[i]...)` builds, in four chains to hide the latency of each.
template <typename Add, typename... In>
HWY_INLINE float reduce(Add add, int64_t n, const In*... in) {
  Floats a = splat(0);
  Floats b = a;
  Floats c = a;
  Floats d = a;
  int64_t i = 0;
  for (; i + 4 * kLanes <= n; i += 4 * kLanes) {
    a = add(a, load(in + i)...);
    b = add(b, load(in + i + kLanes)...);
    c = add(c, load(in + i + 2 * kLanes)...);
    d = add(d, load(in + i + 3 * kLanes)...);
  }
  for (; i + kLanes <= n; i += kLanes) a = add(a, load(in + i)...);
  if (i < n) b = hn::IfThenElse(hn::FirstN(kFloats, n - i), add(b, load_tail(in + i, n - i)...), b);
  return sum_lanes((a + b) + (c + d));
}

// FP32's exponent bias exceeds FP16's by 112, and its fraction is 13 bits longer.
constexpr int32_t kRebias = 112 << 23;
constexpr int32_t kFp32Infinity = 0x7F800000;
constexpr int32_t kFp16Infinity = 0x7C00;

HWY_INLINE Floats widen_fp16(Ints half) {
  const Ints magnitude = half & ints(0x7FFF);
  const Ints shifted = hn::ShiftLeft<13>(magnitude);
  const Ints subnormal = bits_of(hn::ConvertTo(kFloats, magnitude) * splat(0x1p-24F));
  Ints bits = hn::IfThenElse(magnitude < ints(0x400), subnormal, shifted + ints(kRebias));
  bits = hn::IfThenElse(magnitude < ints(kFp16Infinity), bits, shifted | ints(kFp32Infinity));
  return from_bits(bits | hn::ShiftLeft<16>(half & ints(0x8000)));
}

/// Drops the low bits, rounding to nearest with ties to even.
template <int kBits>
HWY_INLINE Ints round_off(Ints x) {
  const Ints odd = hn::ShiftRight<kBits>(x) & ints(1);
  return hn::ShiftRight<kBits>(x + ints((1 << (kBits - 1)) - 1) + odd);
}

HWY_INLINE Ints narrow_fp16(Floats x) {
  const Ints magnitude = bits_of(hn::Abs(x));
  const Ints normal = hn::Min(round_off<13>(magnitude - ints(kRebias)), ints(kFp16Infinity));
  // The last place of 0.5 is 2^-24, the spacing of FP16's subnormals, so this sum rounds to them.
  const Ints subnormal = bits_of(hn::Abs(x) + splat(0.5F)) - bits_of(splat(0.5F));
  Ints half = hn::IfThenElse(magnitude < bits_of(splat(0x1p-14F)), subnormal, normal);
  half = hn::IfThenElse(magnitude > ints(kFp32Infinity), ints(0x7E00), half);
  return half | (hn::ShiftRight<16>(bits_of(x)) & ints(0x8000));
}

HWY_INLINE Ints narrow_bf16(Floats x) {
  return hn::IfThenElse(bits_of(hn::Abs(x)) > ints(kFp32Infinity), ints(0x7FC0),
                        round_off<16>(bits_of(x)) & ints(0xFFFF));
}

// exp(x) = 2^k exp(r), where r = x - k ln 2 is at most ln(2) / 2, so that Taylor's series to r^7
// errs by under 2^-27. A result below 2^-126 is 0, and NaN stays NaN.
HWY_INLINE Floats exponential(Floats x) {
  const auto underflows = x < splat(-87.3365F);
  x = hn::IfThenZeroElse(underflows, x);
  // Adding 1.5 * 2^23 rounds to an integer, and leaves k + 127 in the low bits.
  const Floats rounder = splat(0x1.8p23F + 127);
  const Floats biased = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), rounder);
  const Floats k = biased - rounder;
  // ln 2 in two parts, of which the first has an exact product with k.
  constexpr float kLn2High = 45426.0F / 65536;
  constexpr auto kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);
  const Floats r = hn::NegMulAdd(k, splat(kLn2Low), hn::NegMulAdd(k, splat(kLn2High), x));
  Floats series = splat(1.0F / 5040);
#pragma GCC unroll 7
  for (const float factorial : {720.0F, 120.0F, 24.0F, 6.0F, 2.0F, 1.0F, 1.0F}) {
    series = hn::MulAdd(series, r, splat(1 / factorial));
  }
  return hn::IfThenZeroElse(underflows, series * from_bits(hn::ShiftLeft<23>(bits_of(biased))));
}

void from_fp16(const uint16_t* x, int64_t n, float* out) {
  map([](Ints half) HWY_ATTR { return widen_fp16(half); }, n, out, x);
}
void from_bf16(const uint16_t* x, int64_t n, float* out) {
  map([](Ints half) HWY_ATTR { return from_bits(hn::ShiftLeft<16>(half)); }, n, out, x);
}
void to_fp16(const float* x, int64_t n, uint16_t* out) {
  map([](Floats a) HWY_ATTR { return narrow_fp16(a); }, n, out, x);
}
void to_bf16(const float* x, int64_t n, uint16_t* out) {
  map([](Floats a) HWY_ATTR { return narrow_bf16(a); }, n, out, x);
}

float max(const float* x, int64_t n) {
  Floats tops = splat(-INFINITY);
  int64_t i = 0;
  for (; i + 2 * kLanes <= n; i += 2 * kLanes) {
    tops = hn::Max(tops, hn::Max(load(x + i), load(x + i + kLanes)));
  }
  float top = hn::GetLane(hn::MaxOfLanes(kFloats, tops));
  for (; i < n; ++i) top = std::max(top, x[i]);
  return top;
}

float sum(const float* x, int64_t n) {
  return reduce([](Floats total, Floats a) HWY_ATTR { return total + a; }, n, x);
}

float dot(const float* x, const float* y, int64_t n) {
  const auto add = [](Floats total, Floats a, Floats b)
                       HWY_ATTR { return hn::MulAdd(a, b, total); };
  return reduce(add, n, x, y);
}

float sum_squares(const float* x, float centre, int64_t n) {
  const auto add = [=](Floats total, Floats a)
                       HWY_ATTR { return hn::MulAdd(a - splat(centre), a - splat(centre), total); };
  return reduce(add, n, x);
}

float exp_sum(const float* x, float shift, int64_t n, float* out) {
  map([=](Floats a) HWY_ATTR { return exponential(a - splat(shift)); }, n, out, x);
  return sum(out, n);
}

// tanh|a| = (1 - e) / (1 + e), where e = exp(-2|a|) cannot overflow.
void tanh(const float* x, float factor, int64_t n, float* out) {
  const auto function = [=](Floats unscaled) HWY_ATTR {
    const Floats a = unscaled * splat(factor);
    const Floats e = exponential(hn::Abs(a) * splat(-2));
    return hn::CopySign((splat(1) - e) / (splat(1) + e), a);
  };
  map(function, n, out, x);
}

void scale(const float* x, float factor, int64_t n, float* out) {
  map([=](Floats a) HWY_ATTR { return a * splat(factor); }, n, out, x);
}

void affine(const float* x, float centre, float factor, float offset, int64_t n, float* out) {
  map([=](Floats a)
          HWY_ATTR { return hn::MulAdd(a - splat(centre), splat(factor), splat(offset)); },
      n, out, x);
}

void add(const float* x, const float* y, int64_t n, float* out) {
  map([](Floats a, Floats b) HWY_ATTR { return a + b; }, n, out, x, y);
}

void mul(const float* x, const float* y, int64_t n, float* out) {
  map([](Floats a, Floats b) HWY_ATTR { return a * b; }, n, out, x, y);
}

void mul_add(const float* x, const float* y, const float* z, int64_t n, float* out) {
  map([](Floats a, Floats b, Floats c) HWY_ATTR { return hn::MulAdd(a, b, c); }, n, out, x, y, z);
}

void centred_mul(const float* x, float centre, const float* y, int64_t n, float* out) {
  map([=](Floats a, Floats b) HWY_ATTR { return (a - splat(centre)) * b; }, n, out, x, y);
}

void normalise(const float* x, float mean, float rstd, const float* weight, const float* bias,
               int64_t n, float* out) {
  const auto function = [=](Floats a, Floats w, Floats b)
                            HWY_ATTR { return hn::MulAdd((a - splat(mean)) * splat(rstd), w, b); };
  map(function, n, out, x, weight, bias);
}

void detrend(const float* x, float level, const float* y, float slope, float factor, int64_t n,
             float* out) {
  const auto function = [=](Floats a, Floats b) HWY_ATTR {
    return hn::NegMulAdd(b, splat(slope), a - splat(level)) * splat(factor);
  };
  map(function, n, out, x, y);
}

void mask(const uint8_t* allowed, int64_t n, float* x) {
  const auto function = [](Ints keep, Floats a) HWY_ATTR {
    return hn::IfThenElse(hn::RebindMask(kFloats, keep == ints(0)), splat(-INFINITY), a);
  };
  map(function, n, x, allowed, x);
}

void add_bias(const float* bias, int64_t n, float* x) {
  map([](Floats b, Floats a) HWY_ATTR { return hn::IfThenElse(b == splat(-INFINITY), b, a + b); },
      n, x, bias, x);
}

/// A block of C that stays in registers for the whole depth.
template <int kRows, int kVectors>
void gemm_block(const Gemm& g, int64_t row, int64_t column) {
  const float* a = g.a + row * g.a_row_stride;
  const float* b = g.b + column;
  const auto place = [&](int i) {
    return g.c + (row + i / kVectors) * g.c_stride + column + i % kVectors * kLanes;
  };
  std::array<Floats, size_t{kRows} * kVectors> sums;
#pragma GCC unroll 16
  for (int i = 0; i < kRows * kVectors; ++i) sums[i] = g.accumulate ? load(place(i)) : splat(0);
  for (int64_t k = 0; k < g.depth; ++k, a += g.a_depth_stride, b += g.b_stride) {
#pragma GCC unroll 16
    for (int i = 0; i < kRows * kVectors; ++i) {
      sums[i] = hn::MulAdd(splat(a[i / kVectors * g.a_row_stride]), load(b + i % kVectors * kLanes),
                           sums[i]);
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < kRows * kVectors; ++i) store(sums[i], place(i));
}

template <int kVectors>
void gemm_panel(const Gemm& g, int64_t column) {
  int64_t row = 0;
  for (; row + 4 <= g.rows; row += 4) gemm_block<4, kVectors>(g, row, column);
  for (; row < g.rows; ++row) gemm_block<1, kVectors>(g, row, column);
}

void gemm(const Gemm& product) {
  // AVX-512 has 32 registers, and the others may have only 16.
  constexpr int kVectors = kLanes == kMaxLanes ? 4 : 2;
  int64_t column = 0;
  for (; column + kVectors * kLanes <= product.columns; column += kVectors * kLanes) {
    gemm_panel<kVectors>(product, column);
  }
  for (; column < product.columns; column += kLanes) gemm_panel<1>(product, column);
}

void list_primitives(Simd* table) {
  *table = {.from_fp16 = from_fp16,
            .from_bf16 = from_bf16,
            .to_fp16 = to_fp16,
            .to_bf16 = to_bf16,
            .max = max,
            .sum = sum,
            .dot = dot,
            .sum_squares = sum_squares,
            .exp_sum = exp_sum,
            .tanh = tanh,
            .scale = scale,
            .affine = affine,
            .add = add,
            .mul = mul,
            .mul_add = mul_add,
            .centred_mul = centred_mul,
            .normalise = normalise,
            .detrend = detrend,
            .mask = mask,
            .add_bias = add_bias,
            .gemm = gemm};
}

}  // namespace
}  // namespace kernfuzz::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kernfuzz::cpu {

HWY_EXPORT(list_primitives);

const Simd simd = [] {
  Simd table{};
  HWY_DYNAMIC_DISPATCH(list_primitives)(&table);
  return table;
}();

}  // namespace kernfuzz::cpu
#endif
