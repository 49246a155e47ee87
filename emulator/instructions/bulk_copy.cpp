// cp.async.bulk and cp.reduce.async.bulk, of a range or of a tensor map's box; st.async and
// red.async. One thread asks for each, and it is one of `Operations`.
#include <cstring>

#include "emulator/instructions/lanewise.hpp"
#include "emulator/instructions/numbers.hpp"
#include "emulator/instructions/reductions.hpp"
#include "emulator/instructions/tensor_maps.hpp"
#include "emulator/machine/faults.hpp"
#include "emulator/machine/mbarriers.hpp"
#include "emulator/machine/races.hpp"
#include "emulator/text.hpp"

namespace kernfuzz::emulator {
namespace {

constexpr uint32_t kTensorTileAlignment = 128;
constexpr uint16_t kFillNan = 0x7ff7;  // as a half, and repeated as any wider float

/// The sources of a copy. Its addresses are generic. A store has no use for the middle two.
enum CopySource : uint8_t { kTile, kOther, kBarrier, kRanks, kSizeOrCorner };

/// Its `target` has these.
enum CopyFlag : uint8_t { kHasMap = 1, kMulticasts = 2 };

struct BulkCopy {
  std::vector<Piece> pieces;
  TensorMap map{};  ///< Zeros for a range.
};

uint64_t address_source(const Warp& warp, const Instruction& at, int source, int lane) {
  return lanes_of<uint64_t>(warp, at.s(source))[lane];
}

BulkCopy plan_copy(Warp& warp, const Instruction& at, int lane, Verb tile_verb) {
  require_hopper(warp, at, "a bulk copy");
  const ChunkMover mover{warp, at, {lane}};
  const uint64_t other = address_source(warp, at, kOther, lane);
  BulkCopy copy;
  if ((at.target & kHasMap) == 0) {
    const uint32_t bytes = lanes_of(warp, at.s(kSizeOrCorner))[lane];
    if (bytes % kChunkBytes != 0) {
      stop_at(warp, at, lane, FaultKind::misaligned,
              text("its bulk copy has ", counted(bytes, "byte"), ", which is not a multiple of ",
                   kChunkBytes));
    }
    // One that is longer than any shared memory is out of bounds before this ends it.
    for (uint64_t offset = 0; offset < std::min(bytes, kSharedOffsetBytes); offset += kChunkBytes)
      copy.pieces.push_back({offset, other + offset, kChunkBytes});
    return copy;
  }
  std::vector<int32_t> corner;
  for (int i = kSizeOrCorner; i < at.sources; ++i)
    corner.push_back(lanes_of<int32_t>(warp, at.s(i))[lane]);
  if (tile_verb == Verb::read && std::ranges::min(corner) < 0)
    stop_at(warp, at, lane, FaultKind::trap,
            "it stored a box that starts at a negative coordinate");
  mover.check_alignment(address_source(warp, at, kTile, lane), tile_verb, kTensorTileAlignment);
  copy.map = read_tensor_map(mover, other);
  copy.pieces = pieces_of_box(mover, copy.map, corner);
  return copy;
}

/// Calls `move(tile, other)` for the parts of up to 32 pieces that lie inside the tensor. Those
/// that its end cuts are all cut alike, and go a few bytes at a time.
template <typename Move>
void for_each_inner_part(std::span<const Piece> pieces, const ChunkParts& tile, Move move) {
  ChunkParts whole;
  ChunkParts cut;
  uint32_t cut_bytes = 0;
  for (size_t i = 0; i < pieces.size(); ++i) {
    whole.addresses[i] = cut.addresses[i] = pieces[i].other;
    if (pieces[i].bytes == 0) continue;
    (pieces[i].bytes == kChunkBytes ? whole : cut).lanes |= kLaneBits[i];
    if (pieces[i].bytes != kChunkBytes) cut_bytes = pieces[i].bytes;
  }
  ChunkParts own = tile;
  own.lanes = whole.lanes;
  move(own, whole);
  own.lanes = cut.lanes;
  own.bytes = cut.bytes = cut_bytes & -cut_bytes;
  for (; cut.first < cut_bytes; own.first = cut.first += cut.bytes) {
    move(own, cut);
    for (uint64_t& address : own.addresses) address += cut.bytes;
    for (uint64_t& address : cut.addresses) address += cut.bytes;
  }
}

/// Calls `visit(pieces, tile)` for 32 pieces at a time, with their places in shared memory.
template <typename Visit>
void for_each_batch(const BulkCopy& copy, uint64_t tile_address, Visit visit) {
  for (size_t first = 0; first < copy.pieces.size(); first += kWarpSize) {
    const auto pieces =
        std::span(copy.pieces)
            .subspan(first, std::min<size_t>(kWarpSize, copy.pieces.size() - first));
    ChunkParts tile{.lanes = kAllLanes >> (kWarpSize - pieces.size())};
    for (size_t i = 0; i < pieces.size(); ++i)
      tile.addresses[i] = swizzled(tile_address + pieces[i].tile, copy.map.swizzle_bytes());
    visit(pieces, tile);
  }
}

void round_to_tf32(Chunks& chunks) {
  std::array<uint32_t, sizeof(chunks.bytes) / sizeof(float)> words;
  std::memcpy(words.data(), chunks.bytes.data(), sizeof words);
  for (uint32_t& word : words) word = nearest_tf32(float_of(word));
  std::memcpy(chunks.bytes.data(), words.data(), sizeof words);
}

MbarrierUse mbarrier_of_copy(Warp& warp, const Instruction& at, int lane, uint64_t address) {
  Access access(warp, at, {address}, 1, Verb::update, kMbarrierBytes, kMbarrierBytes, {lane});
  access.next();
  return {warp, at, access, 0};
}

void load_tile(Warp& warp, const Instruction& at, int lane, const BulkCopy& copy,
               uint64_t tile_address, uint64_t barrier_address) {
  MbarrierUse barrier = mbarrier_of_copy(warp, at, lane, barrier_address);
  const ChunkMover mover{warp, at, {lane, barrier.operation()}};
  const TensorMap& map = copy.map;
  for_each_batch(copy, tile_address, [&](std::span<const Piece> pieces, const ChunkParts& tile) {
    Chunks chunks;
    fill_with_poison(chunks.bytes[0].data(), sizeof chunks.bytes,
                     map.fills_with_nan != 0 ? kFillNan : 0);
    for_each_inner_part(pieces, tile, [&](const ChunkParts&, const ChunkParts& other) {
      mover.read(other, chunks);
    });
    if (map.rounds_to_tf32 != 0 || static_cast<MapElement>(map.element) >= MapElement::tf32)
      round_to_tf32(chunks);
    mover.write(tile, chunks);
  });
  barrier.complete_bytes(copy.pieces.size() * kChunkBytes);
}

// To shared memory, from global memory or from the block's own.
void load_in_bulk(Warp& warp, const Instruction& at, Mask active) {
  for_each_lane(active, [&](int lane) {
    const BulkCopy copy = plan_copy(warp, at, lane, Verb::write);
    const uint64_t tile = address_source(warp, at, kTile, lane);
    const uint64_t barrier = address_source(warp, at, kBarrier, lane);
    if ((at.target & kMulticasts) == 0) return load_tile(warp, at, lane, copy, tile, barrier);
    for_each_lane(lanes_of(warp, at.s(kRanks))[lane] & UINT16_MAX, [&](int rank) {
      load_tile(warp, at, lane, copy, address_in_block(warp, tile, rank),
                address_in_block(warp, barrier, rank));
    });
  });
  warp.tick();
}

uint32_t open_bulk_group(Warp& warp, int lane) {
  for (const BulkGroup& group : warp.bulk_groups) {
    if (group.lane == lane && group.number == warp.bulk_committed[lane]) return group.operation;
  }
  warp.bulk_groups.push_back({lane, warp.bulk_committed[lane], warp.grid->operations->start()});
  return warp.bulk_groups.back().operation;
}

// A reduction by a tensor map is of the map's type.
Type type_of_elements(const TensorMap& map) {
  const auto element = static_cast<MapElement>(map.element);
  const auto bits = static_cast<uint8_t>(8 * map.element_bytes());
  if (element >= MapElement::f16)
    return {element == MapElement::bf16 ? Kind::bfloat : Kind::floating, bits};
  return {element == MapElement::s32 || element == MapElement::s64 ? Kind::integer : Kind::natural,
          bits};
}

void store_in_bulk(Warp& warp, const Instruction& at, Mask active) {
  for_each_lane(active, [&](int lane) {
    const BulkCopy copy = plan_copy(warp, at, lane, Verb::read);
    const ChunkMover mover{warp,
                           at,
                           {lane, open_bulk_group(warp, lane)},
                           (at.target & kHasMap) != 0 ? type_of_elements(copy.map) : at.mode.type};
    for_each_batch(copy, address_source(warp, at, kTile, lane),
                   [&](std::span<const Piece> pieces, const ChunkParts& tile) {
                     for_each_inner_part(pieces, tile,
                                         [&](const ChunkParts& own, const ChunkParts& other) {
                                           Chunks chunks;
                                           mover.read(own, chunks);
                                           mover.write(other, chunks);
                                         });
                   });
  });
}

void commit_bulk_group(Warp& warp, const Instruction& /*at*/, Mask active) {
  for_each_lane(active, [&](int lane) { ++warp.bulk_committed[lane]; });
}

// For all committed groups but the latest `target`.
void wait_for_bulk_groups(Warp& warp, const Instruction& at, Mask active) {
  std::erase_if(warp.bulk_groups, [&](const BulkGroup& group) {
    const bool ends =
        has_lane(active, group.lane) && group.number + at.target < warp.bulk_committed[group.lane];
    if (ends) note_wait(warp, group.operation);
    return ends;
  });
}

// Its sources are the generic addresses of the data and of the mbarrier, and then the values.
void store_asynchronously(Warp& warp, const Instruction& at, Mask active) {
  require_hopper(warp, at, "an asynchronous store");
  const uint32_t size = at.mode.type.bytes();
  const uint32_t count = at.sources - 2;
  for_each_lane(active, [&](int lane) {
    Chunks chunks;
    for (uint32_t i = 0; i < count; ++i) {
      const auto* values = reinterpret_cast<const std::byte*>(warp.cell(at.s(2 + i)));
      std::memcpy(&chunks.bytes[0][size_t{i} * size], values + size_t{size} * lane, size);
      const Taint taint = taint_in(warp, at, at.s(2 + i), kLaneBits[lane]);
      if (taint.lanes != 0) chunks.taint = {1, taint.origin};
    }
    MbarrierUse barrier = mbarrier_of_copy(warp, at, lane, address_source(warp, at, 1, lane));
    const ChunkMover mover{warp, at, {lane, barrier.operation()}};
    mover.write({{address_source(warp, at, 0, lane)}, 1, 0, count * size}, chunks);
    barrier.complete_bytes(count * size);
  });
  warp.tick();
}

// Returns false if it is a copy.
bool decode_bulk_control(Decoder& d) {
  if (d.take("commit_group")) {
    d.emit(commit_bulk_group, {}, {});
  } else if (d.take("wait_group")) {
    d.take("read");
    d.emit(wait_for_bulk_groups, {}, {}).instruction.target = d.immediate(0);
  } else if (d.take("prefetch")) {  // it never faults
    while (d.take_one({"tensor", "1d", "2d", "3d", "4d", "5d", "L2", "global", "tile"})) {
    }
  } else {
    return false;
  }
  return true;
}

// Without a tensor map it has a type, and with one it takes the map's.
Mode take_reduction(Decoder& d, bool has_map) {
  if (!d.take("reduce")) return {};
  d.take("noftz");
  Mode mode{.op = take_atomic(d), .strong = true, .type = has_map ? kB32 : d.take_type()};
  mode.is_sum = static_cast<Atomic>(mode.op) == Atomic::add;
  if (!is_valid_atomic(mode)) d.unsupported();
  return mode;
}

}  // namespace

void decode_bulk_copy(Decoder& d) {
  d.translator().kernel().uses_async_proxy = true;
  d.take_hints();
  if (decode_bulk_control(d)) return;
  const bool has_map = d.take("tensor");
  const size_t rank = has_map ? d.require_one({"1d", "2d", "3d", "4d", "5d"}) + 1 : 0;
  d.take("tile");
  d.take("cta_group::1");
  const Mode mode = take_reduction(d, has_map);
  const bool stores = d.take_space() == Space::global;
  const Space source = d.take_space();
  d.require_one({stores ? "bulk_group" : "mbarrier::complete_tx::bytes"});
  const bool multicasts = d.take("multicast::cluster");
  const size_t other = stores ? 0 : 1;
  const size_t barrier = has_map ? 2 : 3;
  const Space other_space = has_map ? Space::generic : (stores ? Space::global : source);
  Values sources{
      generic_address(d, d.address(other, other_space)),
      stores ? d.constant(kB64, 0) : generic_address(d, d.address(barrier, Space::shared)),
      multicasts ? d.source(barrier + 1, kB32) : d.constant(kB32, 0)};
  if (!has_map) sources.push_back(d.source(2, kB32));
  if (d.operand(other).items.size() != rank) d.unsupported("with another number of coordinates");
  for (const Operand& coordinate : d.operand(other).items)
    sources.push_back(d.source(coordinate, kB32));
  const Address tile{generic_address(d, d.address(1 - other, Space::shared))};
  Instruction& copy =
      d.emit_access(stores ? store_in_bulk : load_in_bulk, {}, tile, sources, mode).instruction;
  copy.target = (has_map ? kHasMap : 0) | (multicasts ? kMulticasts : 0);
  copy.steering = UINT8_MAX;
}

void decode_async_store(Decoder& d) {
  d.take_strength();
  d.take_hints();
  d.require_one({"mbarrier::complete_tx::bytes"});
  const Space space = d.take_space();
  const size_t count = d.take_vector();
  const Mode mode{.op = d.is("red") ? take_atomic(d) : uint8_t{0},
                  .strong = d.is("red"),
                  .type = d.take_type()};
  if (mode.type.width() < 32 || count * mode.type.bytes() > kChunkBytes) d.unsupported();
  Values sources = d.sources(1, count, mode.type);
  sources.insert(sources.begin(), generic_address(d, d.address(2, space)));
  d.emit_access(store_asynchronously, {}, {generic_address(d, d.address(0, space))}, sources, mode)
      .instruction.steering = 0b11;
}

}  // namespace kernfuzz::emulator
