// The arithmetic of tensor cores, after arXiv 2511.10909 and 2512.07004.
//
// Products are exact. A block of them and the accumulator are aligned to the largest exponent among
// them, a product's being the sum of its factors', and each is truncated to a fixed number of
// fraction bits. Their exact sum is truncated to FP32, or rounded to FP16. With FP8 factors, both
// truncations keep only 13 bits.
#pragma once

#include "emulator/instructions/fragments.hpp"
#include "emulator/instructions/small_floats.hpp"

namespace kernfuzz::emulator {

/// Of A or B in one warp's product. wgmma's B is the largest.
inline constexpr size_t kMostFactorElements = size_t{32} * 256;

struct ProductTypes {
  Type a;
  Type b;
  Type accumulator;
};

/// `c` += `a` `b`, as the tensor cores of that GPU add. All are row-major, and n is a multiple
/// of 8.
void add_matrix_product(const DeviceModel& model, MatrixShape shape, ProductTypes types,
                        const float* a, const float* b, float* c);

/// Calls `use(widen)` with the function that reads an element of this type from the low bits of a
/// word. TF32 ignores 13 bits.
template <typename Use>
void with_widening(Type type, Use use) {
  const uint32_t kept = type.kind == Kind::tf32 ? ~0x1fffU : ~0U;
  if (type == kF16) return use([](uint32_t x) { return Fp16::widen(x); });
  if (type.is_half()) return use([](uint32_t x) { return Bf16::widen(x); });
  if (type.kind == Kind::e4m3) return use([](uint32_t x) { return E4m3::widen(x); });
  if (type.kind == Kind::e5m2) return use([](uint32_t x) { return E5m2::widen(x); });
  use([kept](uint32_t x) { return float_of(x & kept); });
}

}  // namespace kernfuzz::emulator
