#include "emulator/instructions/chunks.hpp"

#include <cstring>

#include "emulator/instructions/reductions.hpp"
#include "emulator/machine/races.hpp"

namespace kernfuzz::emulator {
namespace {

void reduce_into(std::byte* to, const std::byte* from, uint32_t bytes, const Mode& mode,
                 bool shared) {
  const uint32_t size = mode.type.bytes();
  for (uint32_t at = 0; at + size <= bytes; at += size) {
    uint64_t old = 0;
    uint64_t operand = 0;
    std::memcpy(&old, to + at, size);
    std::memcpy(&operand, from + at, size);
    const uint64_t result = atomic_result(old, operand, 0, mode, shared);
    std::memcpy(to + at, &result, size);
  }
}

// The usual size gets an inline copy.
void copy_part(std::byte* to, const std::byte* from, uint32_t bytes) {
  bytes == kChunkBytes ? std::memcpy(to, from, kChunkBytes) : std::memcpy(to, from, bytes);
}

}  // namespace

ChunkParts chunks_from(uint64_t address, uint32_t count) {
  ChunkParts parts{.lanes = kAllLanes >> (kWarpSize - count)};
  for (uint32_t i = 0; i < kWarpSize; ++i) parts.addresses[i] = address + uint64_t{i} * kChunkBytes;
  return parts;
}

void ChunkMover::read(const ChunkParts& parts, Chunks& chunks) const {
  Access access(warp, at, parts.addresses, parts.lanes, Verb::read, parts.bytes, parts.bytes,
                issuer);
  while (access.next()) {
    if (access.is_shared()) check_shared_read(warp, at, access);
    if (parts.bytes == kChunkBytes) {
      chunks.taint = chunks.taint | access.read_vectors(chunks.bytes[0].data());
      continue;
    }
    for_each_lane(access.lanes(), [&](int lane) {
      copy_part(&chunks.bytes[lane][parts.first], access.data(lane), parts.bytes);
    });
    chunks.taint = chunks.taint | access.taint_read(0, parts.bytes);
  }
}

// An asynchronous write counts even if it changes nothing, so that a missing wait does not depend
// on the data.
void ChunkMover::write(const ChunkParts& parts, const Chunks& chunks) const {
  const bool reduces = at.mode.strong;
  const Mode reduction{.op = at.mode.op, .type = reduced};
  Access access(warp, at, parts.addresses, parts.lanes, reduces ? Verb::update : Verb::write,
                parts.bytes, parts.bytes, issuer);
  while (access.next()) {
    const Taint taint = reduces ? chunks.taint | access.taint_read(0, parts.bytes) : chunks.taint;
    access.mark_written(0, parts.bytes, taint);
    Mask changing = issuer.operation != 0 ? access.lanes() : 0;
    for_each_lane(access.lanes(), [&](int lane) {
      const std::byte* from = &chunks.bytes[lane][parts.first];
      if (!has_lane(changing, lane) && std::memcmp(access.data(lane), from, parts.bytes) != 0)
        changing |= kLaneBits[lane];
      reduces ? reduce_into(access.data(lane), from, parts.bytes, reduction, access.is_shared())
              : copy_part(access.data(lane), from, parts.bytes);
    });
    if (access.is_shared()) check_shared_write(warp, at, access, changing, false);
  }
}

void ChunkMover::check_alignment(uint64_t address, Verb verb, uint32_t alignment) const {
  if (address % alignment == 0) return;
  Access(warp, at, {address}, 1, verb, kChunkBytes, alignment, issuer).next();
}

}  // namespace kernfuzz::emulator
