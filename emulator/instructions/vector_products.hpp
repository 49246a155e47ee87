// The usual products of tensor cores, in the CPU's vectors and straight from a warp's registers.
// tensor_core.hpp has the arithmetic, and the plain version, which takes any types and values.
#pragma once

#include "emulator/program/kernel.hpp"

namespace kernfuzz::emulator {

/// D = A B + C, laid out as for an mma of m16n8 that is 32 bytes deep. D may be any of the others.
struct TileRegisters {
  std::array<const Lanes<uint32_t>*, 4> a;
  std::array<const Lanes<uint32_t>*, 2> b;
  std::array<const Lanes<uint32_t>*, 4> c;
  std::array<Lanes<uint32_t>*, 4> d;
};

/// Returns false, and leaves D alone, if a value is not finite, or is so large or small that FP32
/// cannot hold the sums' working.
using VectorProduct = bool (*)(const TileRegisters&);

/// For FP32 sums of two factors of that type. Null unless it is FP16, BF16 or TF32.
VectorProduct vector_product_for(const DeviceModel& model, Type factors);

}  // namespace kernfuzz::emulator
