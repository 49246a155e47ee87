// Where a warp's access lies in a block's shared memory.
#pragma once

#include "emulator/program/kernel.hpp"

namespace kernfuzz::emulator {

inline constexpr uint32_t kWordBytes = 4;
/// What a lane moves at a time, of a tile.
inline constexpr uint32_t kVectorBytes = 16;

struct SharedPlaces {
  Lanes<uint32_t> starts;
  Mask lanes;
  uint32_t bytes;  ///< Of each lane.
  uint32_t first;  ///< No lane reaches a byte before this one, or from `end` on.
  uint32_t end;

  bool are_vectors() const { return bytes == kVectorBytes && first % kVectorBytes == 0; }
};

}  // namespace kernfuzz::emulator
