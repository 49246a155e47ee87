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
  bool is_transposed;  ///< Neighbours in memory are halves of different lines, and not along k.
  uint32_t first_line;
  uint32_t lines;
};

struct TileTaint {
  std::bitset<kMostTileLines> lines;
  Origin origin = 0;
};

/// Eight lines, as mma takes them in two registers: word w of line i is in lane 4 i + w % 4 of
/// register w / 4.
using LineGroup = std::array<Lanes<uint32_t>, 2>;

/// Fills a group for each eight lines. Throws Stop.
TileTaint read_shared_tile(const ChunkMover& mover, const TileRequest& request, LineGroup* groups);

}  // namespace kernfuzz::emulator
