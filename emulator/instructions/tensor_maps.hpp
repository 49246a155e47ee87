// What a tensor map says of one box: where each chunk of it lies, in the tensor and in the tile.
#pragma once

#include "emulator/instructions/chunks.hpp"

namespace kernfuzz::emulator {

/// One chunk of a bulk copy.
struct Piece {
  uint64_t tile;   ///< From the start of the tile in shared memory, before any swizzle.
  uint64_t other;  ///< A generic address.
  uint32_t bytes;  ///< That lie inside the tensor.
};

/// Each throws Stop and Unsupported.
TensorMap read_tensor_map(const ChunkMover& mover, uint64_t address);
std::vector<Piece> pieces_of_box(const ChunkMover& mover, const TensorMap& map,
                                 std::span<const int32_t> corner);

/// Throws Unsupported on an earlier GPU.
void require_hopper(const Warp& warp, const Instruction& at, std::string_view what);

}  // namespace kernfuzz::emulator
