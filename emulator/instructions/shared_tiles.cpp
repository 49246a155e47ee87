#include "emulator/instructions/shared_tiles.hpp"

#include <cstring>

#include "emulator/instructions/fragments.hpp"

namespace kernfuzz::emulator {
namespace {

/// A core matrix is this many chunks.
constexpr uint32_t kCoreRows = 8;

struct Descriptor {
  uint32_t start;
  uint32_t leading_offset;
  uint32_t stride_offset;
  uint32_t base_row;
  uint32_t span;  ///< Of its swizzle, in bytes.
};

Descriptor read_descriptor(uint64_t bits) {
  static constexpr std::array<uint32_t, 4> kSpans{kChunkBytes, 128, 64, 32};
  const auto bytes_at = [&](uint32_t shift) {
    return static_cast<uint32_t>(bits >> shift & 0x3fffU) * kChunkBytes;
  };
  return {bytes_at(0), bytes_at(16), bytes_at(32), static_cast<uint32_t>(bits >> 49U & 7U),
          kSpans[bits >> 62U]};
}

// Of the chunk that is one `half` of a line.
uint32_t offset_along_depth(const Descriptor& layout, uint32_t line, uint32_t half) {
  return line / kCoreRows * layout.stride_offset + line % kCoreRows * layout.span +
         half * (layout.span == kChunkBytes ? layout.leading_offset : kChunkBytes);
}

// Of the chunk that has element k of the eight lines from 8 `group`.
uint32_t offset_across_lines(const Descriptor& layout, uint32_t group, uint32_t k) {
  const uint32_t within = k % kCoreRows * layout.span;
  if (layout.span == kChunkBytes)
    return within + group * layout.stride_offset + k / kCoreRows * layout.leading_offset;
  const uint32_t per_row = layout.span / kChunkBytes;
  return within + group % per_row * kChunkBytes + group / per_row * layout.leading_offset +
         k / kCoreRows * layout.stride_offset;
}

// A descriptor has only the low bits of an address. The rest are those of the variable that lies
// there, or else of the nearest before it.
uint64_t high_bits_for(const Kernel& kernel, uint32_t start) {
  const SharedVariable* nearest = nullptr;
  const auto distance = [&](const SharedVariable& variable) {
    return start - variable.address % kSharedOffsetBytes;
  };
  for (const SharedVariable& variable : kernel.shared) {
    if (variable.start == kernel.reserved_shared && !variable.dynamic) continue;
    if (nearest == nullptr || distance(variable) < distance(*nearest)) nearest = &variable;
  }
  return kSharedWindow +
         (nearest == nullptr ? 0 : nearest->address / kSharedOffsetBytes * kSharedOffsetBytes);
}

// Chunk i of a group is of line i % 8, or if the tile is transposed, has element i of all eight.
uint32_t offset_of_chunk(const Descriptor& layout, bool is_transposed, uint32_t group, uint32_t i) {
  return is_transposed
             ? offset_across_lines(layout, group, i)
             : offset_along_depth(layout, group * kCoreRows + i % kCoreRows, i / kCoreRows);
}

}  // namespace

TileTaint read_shared_tile(const ChunkMover& mover, const TileRequest& request, LineGroup* groups) {
  constexpr uint32_t kGroupChunks = sizeof(LineGroup) / kChunkBytes;
  const Descriptor layout = read_descriptor(request.descriptor);
  const uint64_t high_bits = high_bits_for(mover.warp.grid->kernel, layout.start);
  const uint32_t count = request.lines / kCoreRows;
  // A chunk's offset is that of its group's first, and its own within any group.
  const auto offset = [&](uint32_t group, uint32_t i) {
    return offset_of_chunk(layout, request.is_transposed, group, i);
  };
  std::array<uint32_t, kGroupChunks> within;
  for (uint32_t i = 0; i < kGroupChunks; ++i) within[i] = offset(0, i);
  TileTaint taint;
  for (uint32_t first = 0; first < count; first += 2) {
    const uint32_t taken = std::min(count - first, 2U);
    ChunkParts parts{.lanes = kAllLanes >> (kWarpSize - taken * kGroupChunks)};
    for (uint32_t group = 0; group < 2; ++group) {
      const uint32_t start =
          layout.start + offset(request.first_line / kCoreRows + first + group, 0);
      for (uint32_t i = 0; i < kGroupChunks; ++i) {
        parts.addresses[group * kGroupChunks + i] =
            high_bits +
            swizzled((start + within[i]) % kSharedOffsetBytes, layout.span, layout.base_row);
      }
    }
    Chunks chunks;
    mover.read(parts, chunks);
    for (uint32_t group = 0; group < taken; ++group) {
      LineGroup& lines = groups[first + group];
      std::memcpy(&lines, &chunks.bytes[group * kGroupChunks], sizeof lines);
      if (request.is_transposed) lines = {transposed(lines[0]), transposed(lines[1])};
    }
    for_each_lane(chunks.taint.lanes, [&](int lane) {
      const uint32_t line = (first + lane / kGroupChunks) * kCoreRows;
      for (uint32_t i = 0; i < kCoreRows; ++i) {
        if (request.is_transposed || i == lane % kCoreRows) taint.lines.set(line + i);
      }
      taint.origin = chunks.taint.origin;
    });
  }
  return taint;
}

}  // namespace kernfuzz::emulator
