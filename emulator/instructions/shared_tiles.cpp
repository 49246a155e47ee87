#include "emulator/instructions/shared_tiles.hpp"

#include <cstring>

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

template <typename T>
void spread_chunk(const std::byte* chunk, uint32_t* first, uint32_t step) {
  std::array<T, kChunkBytes / sizeof(T)> elements;
  std::memcpy(elements.data(), chunk, kChunkBytes);
  for (uint32_t i = 0; i < elements.size(); ++i) first[i * step] = elements[i];
}

}  // namespace

TileTaint read_shared_tile(const ChunkMover& mover, const TileRequest& request,
                           uint32_t* elements) {
  const Descriptor layout = read_descriptor(request.descriptor);
  const uint64_t high_bits = high_bits_for(mover.warp.grid->kernel, layout.start);
  const uint32_t per_chunk = kChunkBytes / request.element_bytes;
  const uint32_t count = request.lines * kDepthBytes / kChunkBytes;
  const bool across = request.is_transposed;
  // The line and the k that chunk i starts at. Only 16-bit elements can be transposed.
  const auto line_of = [&](uint32_t i) { return across ? i / 16 * per_chunk : i / 2; };
  const auto depth_of = [&](uint32_t i) { return across ? i % 16 : i % 2 * per_chunk; };
  const auto spread = request.element_bytes == 1   ? spread_chunk<uint8_t>
                      : request.element_bytes == 2 ? spread_chunk<uint16_t>
                                                   : spread_chunk<uint32_t>;
  TileTaint taint;
  for (uint32_t first = 0; first < count; first += kWarpSize) {
    ChunkParts parts{.lanes = kAllLanes >> (kWarpSize - std::min(kWarpSize, count - first))};
    for_each_lane(parts.lanes, [&](int lane) {
      const uint32_t line = request.first_line + line_of(first + lane);
      const uint32_t offset =
          across ? offset_across_lines(layout, line / kCoreRows, depth_of(first + lane))
                 : offset_along_depth(layout, line, lane % 2);
      parts.addresses[lane] = high_bits + swizzled((layout.start + offset) % kSharedOffsetBytes,
                                                   layout.span, layout.base_row);
    });
    Chunks chunks;
    mover.read(parts, chunks);
    for_each_lane(parts.lanes, [&](int lane) {
      const uint32_t place =
          line_of(first + lane) * request.line_step + depth_of(first + lane) * request.depth_step;
      spread(chunks.bytes[lane].data(), elements + place,
             across ? request.line_step : request.depth_step);
    });
    for_each_lane(chunks.taint.lanes, [&](int lane) {
      for (uint32_t i = 0; i < (across ? per_chunk : 1); ++i)
        taint.lines.set(line_of(first + lane) + i);
      taint.origin = chunks.taint.origin;
    });
  }
  return taint;
}

}  // namespace kernfuzz::emulator
