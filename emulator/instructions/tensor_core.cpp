#include "emulator/instructions/tensor_core.hpp"

#include <cstring>

#include "emulator/instructions/small_floats.hpp"

namespace kernfuzz::emulator {
namespace {

constexpr uint32_t kColumns = 8;

template <typename T>
using Row = std::array<T, kColumns>;

/// A matrix, and the power of two of each element's exponent: 0 for a zero.
struct Factor {
  const float* values;
  std::array<float, kMostFactorElements> powers;
};

struct Adder {
  uint32_t block;
  double unit;  ///< 2^fraction bits
  double least_power;
  bool to_fp16;
  uint32_t kept_bits = ~0U;  ///< Of an FP32 sum.
};

Adder adder_of(const DeviceModel& model, MatrixShape shape, ProductTypes types) {
  const bool hopper = model.capability >= kHopper;
  Adder adder{std::min<uint32_t>((hopper ? 256 : 128) / types.a.bits, shape.k),
              hopper ? 0x1p25 : 0x1p24, hopper ? 0x1p-133 : 0x1p-132, types.accumulator == kF16};
  if (types.a.is_fp8()) {
    adder.unit = 0x1p13;
    adder.kept_bits = ~0x3ffU;
  }
  return adder;
}

float least_normal_of(Type type) {
  if (type.kind == Kind::e4m3) return E4m3::kLeastNormal;
  return type == kF16 || type.kind == Kind::e5m2 ? 0x1p-14F : 0x1p-126F;
}

float power_of(float x, float least_normal) {
  const float power = float_of(bits_of(x) & kExponentBits);
  return x == 0 ? 0 : (power > least_normal ? power : least_normal);
}

/// False if some are so small or large, or not finite, that FP32 cannot hold the sums' working.
bool all_within(const float* values, uint32_t count, float limit) {
  uint32_t outside = 0;
  for (uint32_t i = 0; i < count; ++i) {
    const uint32_t size = bits_of(values[i]) & ~kSignBit;
    outside |= size > bits_of(limit) || size - 1 < bits_of(1 / limit) - 1 ? 1 : 0;
  }
  return outside == 0;
}

// A sum that reaches 2^128 is infinite.
float truncated(double x) {
  const auto nearest = static_cast<float>(x);
  const bool overshot = std::abs(nearest) > std::abs(x) && std::abs(x) < 0x1p128;
  return float_of(bits_of(nearest) - (overshot ? 1 : 0));
}

// One block of products, for eight columns of a row. `stride` is that of B's rows.
template <typename Real>
void add_block(const Adder& adder, const float* a, const float* a_powers, const float* b,
               const float* b_powers, uint32_t stride, float* c) {
  using Reals [[gnu::vector_size(kColumns * sizeof(Real))]] = Real;
  using Floats [[gnu::vector_size(kColumns * sizeof(float)), gnu::aligned(4)]] = float;
  using Integers [[gnu::vector_size(kColumns * sizeof(int32_t))]] = int32_t;
  constexpr bool kAnyValues = std::is_same_v<Real, double>;
  const auto load = [](Reals& to, const float* from) {
    Floats floats;
    std::memcpy(&floats, from, sizeof(floats));
    to = __builtin_convertvector(floats, Reals);
  };
  Row<float> c_powers;
  for (uint32_t j = 0; j < kColumns; ++j)
    c_powers[j] = power_of(c[j], adder.to_fp16 ? 0x1p-14F : 0x1p-126F);
  Reals top;
  Reals row;
  load(top, c_powers.data());
#pragma GCC unroll 4
  for (uint32_t k = 0; k < adder.block; ++k) {
    load(row, b_powers + k * stride);
    row *= static_cast<Real>(a_powers[k]);
    top = top > row ? top : row;
  }
  const Reals least = Reals{} + static_cast<Real>(kAnyValues ? adder.least_power : 0x1p-100);
  const Reals scale = static_cast<Real>(adder.unit) / (top > least ? top : least);
  Reals plain;  // tells infinities and NaNs, which times 0 are not 0
  load(plain, c);
  const Integers c_term =
      __builtin_convertvector(plain * 0 == 0 ? plain * scale : Reals{}, Integers);
  Integers sum{};
#pragma GCC unroll 4
  for (uint32_t k = 0; k < adder.block; ++k) {
    load(row, b + k * stride);
    row *= static_cast<Real>(a[k]);
    if constexpr (kAnyValues) {
      plain += row;
      row = row * 0 == 0 ? row : Reals{};
    }
    sum += __builtin_convertvector(row * scale, Integers);
  }
  Row<int32_t> sums;
  Row<int32_t> c_terms;
  Row<Real> scales;
  Row<Real> plains;
  std::memcpy(sums.data(), &sum, sizeof(sum));
  std::memcpy(c_terms.data(), &c_term, sizeof(c_term));
  const Reals inverse = static_cast<Real>(1 / adder.unit) * (top > least ? top : least);
  std::memcpy(scales.data(), &inverse, sizeof(inverse));
  std::memcpy(plains.data(), &plain, sizeof(plain));
  Row<double> totals;
  for (uint32_t j = 0; j < kColumns; ++j) {
    const double total = (static_cast<double>(sums[j]) + c_terms[j]) * scales[j];
    totals[j] = kAnyValues && !std::isfinite(plains[j]) ? plains[j] : total;
  }
  if (adder.to_fp16) {
    for (uint32_t j = 0; j < kColumns; ++j)
      c[j] = Fp16::widen(Fp16::narrow(rounded_to_odd(totals[j])));
  } else {
    for (uint32_t j = 0; j < kColumns; ++j)
      c[j] = canonical(float_of(bits_of(truncated(totals[j])) & adder.kept_bits));
  }
}

template <typename Real>
[[gnu::flatten]] void add_blocks(const Adder& adder, MatrixShape shape, const Factor& a,
                                 const Factor& b, float* c) {
  for (uint32_t k = 0; k < shape.k; k += adder.block) {
    for (uint32_t i = 0; i < shape.m; ++i) {
      const uint32_t first = i * shape.k + k;
      // Most of a tile is padding in a small case.
      uint32_t any = std::is_same_v<Real, double> ? 1 : ~adder.kept_bits;
      for (uint32_t step = 0; step < adder.block; ++step) any |= bits_of(a.powers[first + step]);
      for (uint32_t j = 0; any != 0 && j < shape.n; j += kColumns) {
        add_block<Real>(adder, a.values + first, &a.powers[first], b.values + k * shape.n + j,
                        &b.powers[k * shape.n + j], shape.n, c + i * shape.n + j);
      }
    }
  }
}

}  // namespace

void add_matrix_product(const DeviceModel& model, MatrixShape shape, ProductTypes types,
                        const float* a, const float* b, float* c) {
  const Adder adder = adder_of(model, shape, types);
  const float least_a = least_normal_of(types.a);
  const float least_b = least_normal_of(types.b);
  Factor left;
  Factor right;
  left.values = a;
  right.values = b;
  for (uint32_t i = 0; i < shape.m * shape.k; ++i) left.powers[i] = power_of(a[i], least_a);
  for (uint32_t i = 0; i < shape.k * shape.n; ++i) right.powers[i] = power_of(b[i], least_b);
  for (uint32_t i = 0; i < shape.m * shape.n; ++i) c[i] += 0.0F;  // a sum is never -0
  const bool fits_fp32 = !adder.to_fp16 && all_within(a, shape.m * shape.k, 0x1p45F) &&
                         all_within(b, shape.k * shape.n, 0x1p45F) &&
                         all_within(c, shape.m * shape.n, 0x1p100F);
  fits_fp32 ? add_blocks<float>(adder, shape, left, right, c)
            : add_blocks<double>(adder, shape, left, right, c);
}

}  // namespace kernfuzz::emulator
