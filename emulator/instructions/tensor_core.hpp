// The arithmetic of tensor cores, after arXiv 2511.10909 and 2512.07004.
//
// Products are exact. A block of them and the accumulator are aligned to the largest exponent among
// them, a product's being the sum of its factors', and each is truncated to a fixed number of
// fraction bits. Their exact sum is truncated to FP32, or rounded to FP16. With FP8 factors, both
// truncations keep only 13 bits.
#pragma once

#include <span>

#include "emulator/instructions/fragments.hpp"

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

/// An element of a matrix of this type, in the low bits of each word. TF32 ignores 13 bits.
void widen_elements(Type type, std::span<const uint32_t> words, float* values);

}  // namespace kernfuzz::emulator
