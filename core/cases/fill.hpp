// The values of a tensor that a case file leaves out. They are part of the file format.
#pragma once

#include <cstdint>
#include <string_view>

#include "core/cases/tensor.hpp"

namespace kernfuzz {

/// 64-bit FNV-1a.
uint64_t hash_text(std::string_view text);

/// Output number `index` of SplitMix64 started at `seed`.
inline uint64_t split_mix(uint64_t seed, uint64_t index) {
  uint64_t bits = seed + (index + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31U);
}

/// The four 16-bit fields of `bits`, added, centred and divided by 2^15: a bell shape within
/// (-4, 4), with mean 0 and deviation 1.15.
inline double bell(uint64_t bits) {
  constexpr uint64_t kEvenFields = 0x0000ffff0000ffff;
  const uint64_t pairs = (bits & kEvenFields) + ((bits >> 16U) & kEvenFields);
  return (static_cast<int32_t>(pairs + (pairs >> 32U)) - 2 * 0xffff) * 0x1p-15;
}

/// Element i is `scale * bell(split_mix(seed, i))`, as the nearest finite value of a float dtype.
Tensor bell_tensor(uint64_t seed, DType dtype, Shape shape, double scale);

/// Element i is `bell(split_mix(hash_text(name), i))`, rounded to the dtype. A boolean element is
/// true when that number is not negative.
Tensor fixed_fill(std::string_view name, DType dtype, Shape shape);

}  // namespace kernfuzz
