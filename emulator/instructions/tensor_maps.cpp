// Boxes of tensor maps; tensormap.replace and tensormap.cp_fenceproxy.
#include "emulator/instructions/tensor_maps.hpp"

#include <cstring>

#include "emulator/instructions/fragments.hpp"
#include "emulator/machine/faults.hpp"
#include "emulator/machine/racy_values.hpp"
#include "emulator/text.hpp"

namespace kernfuzz::emulator {
namespace {

constexpr uint32_t kMapChunks = sizeof(TensorMap) / kChunkBytes;

/// The fields of tensormap.replace. Those from `box` to `step` are of one axis.
enum class MapField : uint8_t {
  address,
  rank,
  box,
  size,
  stride,
  step,
  element,
  interleave,
  swizzle,
  fill
};

Chunks read_map_chunks(const ChunkMover& mover, uint64_t address) {
  mover.check_alignment(address, Verb::read, TensorMap::kAlignment);
  Chunks chunks;
  mover.read(chunks_from(address, kMapChunks), chunks);
  return chunks;
}

void check_box(const ChunkMover& mover, const TensorMap& map, std::span<const int32_t> corner) {
  const auto& [warp, at, issuer, reduced] = mover;
  if (map.is_im2col != 0 || map.interleave != 0 || map.element >= kMapElementBytes.size())
    unsupported_at(warp, at, "a tensor map for im2col, or with interleaved or packed elements");
  if (map.rank() != corner.size()) {
    stop_at(warp, at, issuer.lane, FaultKind::trap,
            text("it gave ", counted(corner.size(), "coordinate"), " for a tensor map of rank ",
                 map.rank()));
  }
  const uint32_t row_bytes = map.box(0) * map.element_bytes();
  if (row_bytes % kChunkBytes != 0 || int64_t{corner[0]} * map.element_bytes() % kChunkBytes != 0) {
    stop_at(warp, at, issuer.lane, FaultKind::misaligned,
            text("the rows of its box start at element ", corner[0], " and have ",
                 counted(row_bytes, "byte"), "; both ends must be at multiples of ", kChunkBytes,
                 " bytes"));
  }
  if (map.swizzle != 0 && row_bytes != map.swizzle_bytes())
    unsupported_at(warp, at, "a tensor map whose box is not as wide as its swizzle");
}

void set_field(TensorMap& map, MapField field, uint32_t axis, uint64_t value) {
  switch (field) {
    case MapField::address:
      map.address = value;
      break;
    case MapField::rank:
      map.last_axis = value;
      break;
    case MapField::box:
      map.last_box_indices.at(axis) = value - 1;
      break;
    case MapField::size:
      map.last_indices.at(axis) = value - 1;
      break;
    case MapField::stride:
      map.set_stride(axis + 1, value);
      break;
    case MapField::step:
      map.set_step(axis, value);
      break;
    case MapField::element:
      map.element = value;
      break;
    case MapField::interleave:
      map.interleave = value;
      break;
    case MapField::swizzle:
      map.swizzle = value;
      break;
    case MapField::fill:
      map.fills_with_nan = value;
      break;
  }
}

// `op` is the field, and `target` its axis.
void replace_field(Warp& warp, const Instruction& at, Mask active) {
  const Lanes<uint64_t> addresses =
      generic_addresses(warp, at.s(0), at.mode.narrow_address, at.offset, at.mode.space);
  for_each_lane(active, [&](int lane) {
    const ChunkMover mover{warp, at, {lane}};
    Chunks chunks = read_map_chunks(mover, addresses[lane]);
    TensorMap map{};
    std::memcpy(&map, chunks.bytes.data(), sizeof map);
    set_field(map, static_cast<MapField>(at.mode.op), at.target,
              lanes_of<uint64_t>(warp, at.s(1))[lane]);
    std::memcpy(chunks.bytes.data(), &map, sizeof map);
    chunks.taint = {};  // a map may be built up in memory that nothing has written
    mover.write(chunks_from(addresses[lane], kMapChunks), chunks);
  });
}

// Its sources are the generic addresses of the copy and of the original.
void publish_map(Warp& warp, const Instruction& at, Mask active) {
  const int lane = first_lane(active);
  const ChunkMover mover{warp, at, {lane}};
  mover.write(chunks_from(lanes_of<uint64_t>(warp, at.s(0))[lane], kMapChunks),
              read_map_chunks(mover, lanes_of<uint64_t>(warp, at.s(1))[lane]));
}

void decode_replacement(Decoder& d) {
  d.require_one({"tile"});
  d.require_one({"b1024"});
  const uint8_t op = d.require_one({"global_address", "rank", "box_dim", "global_dim",
                                    "global_stride", "element_stride", "elemtype",
                                    "interleave_layout", "swizzle_mode", "fill_mode"});
  const auto field = static_cast<MapField>(op);
  const bool has_axis = field >= MapField::box && field <= MapField::step;
  const uint64_t axis = has_axis ? d.immediate(1) : 0;
  if (axis >= TensorMap::kMaxRank - (field == MapField::stride ? 1 : 0) ||
      (field == MapField::swizzle && d.immediate(1) > 3))
    d.unsupported();
  d.take_type();
  const Address address = d.address(0, d.take_space());
  Instruction& replacement =
      d.emit_access(replace_field, {}, address, {d.source(has_axis ? 2 : 1, kB64)}, {op})
          .instruction;
  replacement.target = axis;
  replacement.steering = 0b11;
}

}  // namespace

void require_hopper(const Warp& warp, const Instruction& at, std::string_view what) {
  if (warp.grid->model.capability < kHopper) needs_other_gpu(warp, at, what, "sm_90");
}

TensorMap read_tensor_map(const ChunkMover& mover, uint64_t address) {
  const Chunks chunks = read_map_chunks(mover, address);
  if (RacyValues* racy = mover.warp.grid->racy; racy != nullptr)
    racy->reach(mover.warp, mover.at, chunks.taint, "a tensor map");
  TensorMap map{};
  std::memcpy(&map, chunks.bytes.data(), sizeof map);
  return map;
}

std::vector<Piece> pieces_of_box(const ChunkMover& mover, const TensorMap& map,
                                 std::span<const int32_t> corner) {
  check_box(mover, map, corner);
  const auto count_along = [&](uint32_t axis) { return (map.box(axis) - 1) / map.step(axis) + 1; };
  uint64_t rows = 1;
  for (uint32_t axis = 1; axis < map.rank(); ++axis) rows *= count_along(axis);
  const int64_t element_bytes = map.element_bytes();
  const int64_t row_bytes = map.box(0) * element_bytes;
  if (rows * row_bytes > kMaxSharedBytes)
    stop_at(mover.warp, mover.at, mover.issuer.lane, FaultKind::out_of_bounds,
            "its box is larger than shared memory");
  std::vector<Piece> pieces;
  pieces.reserve(rows * row_bytes / kChunkBytes);
  for (uint64_t row = 0; row < rows; ++row) {
    uint64_t address = map.address;
    bool is_inside = true;
    for (uint32_t axis = 1, rest = row; axis < map.rank(); rest /= count_along(axis++)) {
      const int64_t index = int64_t{corner[axis]} + rest % count_along(axis) * map.step(axis);
      is_inside = is_inside && index >= 0 && index < map.size(axis);
      address += index * map.stride(axis);
    }
    for (int64_t at = 0; at < row_bytes; at += kChunkBytes) {
      const int64_t first = corner[0] * element_bytes + at;
      const int64_t left = is_inside && first >= 0 ? map.size(0) * element_bytes - first : 0;
      pieces.push_back({row * row_bytes + at, address + first,
                        static_cast<uint32_t>(std::clamp<int64_t>(left, 0, kChunkBytes))});
    }
  }
  return pieces;
}

void decode_tensor_map(Decoder& d) {
  if (d.take("replace")) return decode_replacement(d);
  for (const std::string_view word :
       {"cp_fenceproxy", "global", "shared::cta", "tensormap::generic", "release"})
    d.require_one({word});
  d.take_hints();
  d.emit_access(publish_map, {}, {generic_address(d, d.address(0, Space::global))},
                {generic_address(d, d.address(1, Space::shared))}, {});
  gather_whole_warp(d);
}

}  // namespace kernfuzz::emulator
