// Moves memory that no lane holds in its registers. Up to 32 chunks go through one `Access`, as if
// each were a lane's, and so get the same checks as any load or store.
#pragma once

#include "emulator/machine/access.hpp"
#include "emulator/tensor_map.hpp"

namespace kernfuzz::emulator {

struct Chunks {
  Lanes<std::array<std::byte, kChunkBytes>> bytes;
  Taint taint;
};

/// The same bytes of several chunks.
struct ChunkParts {
  Lanes<uint64_t> addresses{};  ///< Generic, and of the parts themselves.
  Mask lanes = 0;
  uint32_t first = 0;
  uint32_t bytes = kChunkBytes;  ///< A power of two.
};

/// Its functions throw Stop.
struct ChunkMover {
  Warp& warp;
  const Instruction& at;
  Issuer issuer;
  Type reduced = at.mode.type;

  void read(const ChunkParts& parts, Chunks& chunks) const;
  /// If the instruction is strong, it is a reduction, and its `op` says which.
  void write(const ChunkParts& parts, const Chunks& chunks) const;
  /// For a chunk at that generic address, which starts something that needs more alignment.
  void check_alignment(uint64_t address, Verb verb, uint32_t alignment) const;
};

/// So many chunks, one after another.
ChunkParts chunks_from(uint64_t address, uint32_t count);

}  // namespace kernfuzz::emulator
