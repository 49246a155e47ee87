#pragma once

#include <cuda.h>

#include <array>

#include "kernels/cuda/kernels.hpp"

namespace kernfuzz::cuda {

/// For copies of 64 columns of `tokens` tokens, in the 128-byte swizzle. The tensor is contiguous,
/// and `sizes` are its own, the innermost first. Throws if the driver refuses.
CUtensorMap tensor_map(const Heads& tensor, const std::array<int, 4>& sizes, uint32_t tokens);

}  // namespace kernfuzz::cuda
