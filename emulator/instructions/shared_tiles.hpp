// The operands that wgmma reads from shared memory, in the canonical layouts of the PTX ISA.
#pragma once

#include <bitset>

#include "emulator/instructions/chunks.hpp"

namespace kernfuzz::emulator {

/// Along k, every wgmma takes this much of a row of A or a column of B.
inline constexpr uint32_t kDepthBytes = 32;
inline constexpr uint32_t kMostTileLines = 256;

/// Some rows of A, or columns of B. Each of those is a line.
struct TileRequest {
  uint64_t descriptor;
  uint32_t element_bytes;
  bool is_transposed;  ///< Neighbours in memory are of different lines, and not along k.
  uint32_t first_line;
  uint32_t lines;
  /// Element k of line i goes to `i * line_step + k * depth_step`.
  uint32_t line_step;
  uint32_t depth_step;
};

struct TileTaint {
  std::bitset<kMostTileLines> lines;
  Origin origin = 0;
};

/// Puts each element in the low bits of a word. Throws Stop.
TileTaint read_shared_tile(const ChunkMover& mover, const TileRequest& request, uint32_t* elements);

}  // namespace kernfuzz::emulator
