// ldmatrix, stmatrix, movmatrix, wmma.load and wmma.store.
#include <cstring>

#include "emulator/instructions/fragments.hpp"
#include "emulator/machine/faults.hpp"
#include "emulator/machine/races.hpp"
#include "emulator/text.hpp"

namespace kernfuzz::emulator {
namespace {

constexpr uint32_t kTileRows = 8;
constexpr uint32_t kRowBytes = 16;

// Lane i gives the address of row i % 8 of tile i / 8. `op` is 1 to transpose.
void load_tiles(Warp& warp, const Instruction& at, Mask active) {
  require_whole_warp(warp, at, active);
  alignas(Cell) std::array<Lanes<uint32_t>, 4> tiles;
  Taint taint;
  const Mask rows = kAllLanes >> (kWarpSize - kTileRows * at.destinations);
  for (Access access(warp, at, rows, Verb::read, kRowBytes); access.next();) {
    if (access.is_shared()) check_shared_read(warp, at, access);
    taint = taint | access.read_vectors(reinterpret_cast<std::byte*>(&tiles));
  }
  const int count = at.destinations;
  for (int i = 0; i < count; ++i)
    warp.cell_to_write(at.d(i))->words = at.mode.op == 1 ? transposed(tiles[i]) : tiles[i];
  for (int i = 0; i < count && (taint.lanes | warp.tainted_registers) != 0; ++i) {
    Mask lanes = 0;
    for_each_lane(taint.lanes >> (kTileRows * i) & 0xffU, [&](int row) {
      lanes |= at.mode.op == 1 ? 0x11111111U << (row / 2) : 0xfU << (4 * row);
    });
    set_taint(warp, at.d(i), {lanes, taint.origin}, active);
  }
}

// The reverse of that. The tiles are its sources between the address and the member mask.
void store_tiles(Warp& warp, const Instruction& at, Mask active) {
  require_whole_warp(warp, at, active);
  const uint32_t count = at.sources - 2;
  alignas(Cell) std::array<Lanes<uint32_t>, 4> tiles;
  Taint taint;
  for (uint32_t i = 0; i < count; ++i) {
    const Lanes<uint32_t>& tile = lanes_of(warp, at.s(1 + i));
    tiles[i] = at.mode.op == 1 ? transposed(tile) : tile;
    const Taint own = taint_in(warp, at, at.s(1 + i), active);
    Mask rows = 0;
    for_each_lane(own.lanes, [&](int lane) {
      rows |= at.mode.op == 1 ? 3U << (lane % 4 * 2) : 1U << (lane / 4);
    });
    taint = taint | Taint{rows << (kTileRows * i), own.origin};
  }
  const Mask rows = kAllLanes >> (kWarpSize - kTileRows * count);
  for (Access access(warp, at, rows, Verb::write, kRowBytes); access.next();) {
    const Mask changing = access.write_vectors(reinterpret_cast<std::byte*>(&tiles), taint);
    if (access.is_shared()) check_shared_write(warp, at, access, changing, false);
  }
}

void transpose_tile(Warp& warp, const Instruction& at, Mask active) {
  require_whole_warp(warp, at, active);
  const Taint taint = taint_in(warp, at, at.s(), active);
  write_lanes(warp, at.d(), transposed(lanes_of(warp, at.s())), active);
  set_taint(warp, at.d(), {taint.lanes != 0 ? kAllLanes : 0, taint.origin}, active);
}

// Where each lane's element is. The second source is the stride, and `op` is 1 for column-major.
Access access_element(Warp& warp, const Instruction& at, uint32_t element, Verb verb) {
  const Fragment& fragment = fragment_numbered(at.target);
  const uint32_t bytes = fragment.type.bytes();
  Lanes<uint64_t> addresses =
      generic_addresses(warp, at.s(0), at.mode.narrow_address, at.offset, at.mode.space);
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    const uint32_t place = fragment.places[element % fragment.places.size()][lane];
    uint64_t major = place / fragment.columns;
    uint64_t minor = place % fragment.columns;
    if (at.mode.op == 1) std::swap(major, minor);
    addresses[lane] += (major * lanes_of(warp, at.s(1))[lane] + minor) * bytes;
  }
  return {warp, at, addresses, kAllLanes, verb, bytes, bytes};
}

// PTX wants each row aligned to the size of a lane's fragment. CUDA's guide wants the first aligned
// to 32 bytes, and a stride of a multiple of 16. Only what breaks both is reported.
void check_fragment_alignment(Warp& warp, const Instruction& at, Verb verb) {
  const Fragment& fragment = fragment_numbered(at.target);
  const uint32_t size =
      std::min<uint32_t>(fragment.registers * fragment.register_type().bytes(), 32);
  const uint32_t stride_unit = std::min(size, kRowBytes);
  const uint64_t address =
      generic_addresses(warp, at.s(0), at.mode.narrow_address, at.offset, at.mode.space)[0];
  const uint64_t stride = lanes_of(warp, at.s(1))[0];
  const uint64_t stride_bytes = stride * fragment.type.bytes();
  if (address % size == 0 && stride_bytes % stride_unit == 0) return;
  Access first = access_element(warp, at, 0, verb);
  first.next();  // a wild address is out of bounds first
  const std::string rule = address % size != 0
                               ? text("at a misaligned address, ", counted(address % size, "byte"),
                                      " past a multiple of ", size)
                               : text("with a stride of ", counted(stride, "element"),
                                      ", which is not a multiple of ", stride_unit, " bytes");
  stop_at(warp, at, 0, FaultKind::misaligned,
          text(verb == Verb::read ? "it read" : "it wrote", " a wmma matrix in ", first.described(),
               " ", rule),
          first.name());
}

// Of a lane's element, within its register.
size_t byte_of(const Fragment& fragment, uint32_t element, int lane) {
  return lane * fragment.register_type().bytes() +
         element % fragment.per_register * fragment.type.bytes();
}

void load_fragment(Warp& warp, const Instruction& at, Mask active) {
  require_whole_warp(warp, at, active);
  check_fragment_alignment(warp, at, Verb::read);
  const Fragment& fragment = fragment_numbered(at.target);
  Taint taint;
  for (uint32_t element = 0; element < fragment.registers * fragment.per_register; ++element) {
    const Slot slot = at.d(element / fragment.per_register);
    auto* to = reinterpret_cast<std::byte*>(warp.cell_to_write(slot));
    if (element % fragment.per_register == 0) taint = {};
    for (Access access = access_element(warp, at, element, Verb::read); access.next();) {
      if (access.is_shared()) check_shared_read(warp, at, access);
      for_each_lane(access.lanes(), [&](int lane) {
        std::memcpy(to + byte_of(fragment, element, lane), access.data(lane), access.bytes());
      });
      taint = taint | access.taint_read(0, access.bytes());
    }
    set_taint(warp, slot, taint, active);
  }
}

void store_fragment(Warp& warp, const Instruction& at, Mask active) {
  require_whole_warp(warp, at, active);
  check_fragment_alignment(warp, at, Verb::write);
  const Fragment& fragment = fragment_numbered(at.target);
  for (uint32_t element = 0; element < fragment.places.size(); ++element) {
    const Slot slot = at.s(2 + element / fragment.per_register);
    const auto* from = reinterpret_cast<const std::byte*>(warp.cell(slot));
    for (Access access = access_element(warp, at, element, Verb::write); access.next();) {
      Mask changing = 0;
      for_each_lane(access.lanes(), [&](int lane) {
        const std::byte* value = from + byte_of(fragment, element, lane);
        if (std::memcmp(access.data(lane), value, access.bytes()) != 0) changing |= kLaneBits[lane];
        std::memcpy(access.data(lane), value, access.bytes());
      });
      access.mark_written(0, access.bytes(), taint_in(warp, at, slot, active));
      if (access.is_shared()) check_shared_write(warp, at, access, changing, false);
    }
  }
}

void decode_fragment_move(Decoder& d) {
  const bool stores = d.require_one({"load", "store"}) == 1;
  const auto matrix =
      static_cast<Matrix>(std::min<uint8_t>(d.require_one({"a", "b", "c", "d"}), 2));
  const Mode mode{d.require_one({"row", "col"})};
  const MatrixShape shape = take_shape(d);
  const uint32_t number = fragment_number(matrix, shape, d.take_type(), true);
  const Fragment& fragment = fragment_numbered(number);
  const Address address = d.address(stores ? 0 : 1, d.take_space());
  Values sources{d.size() > 2 ? d.source(2, kB32)
                              : d.constant(kB32, mode.op == 1 ? fragment.rows : fragment.columns)};
  Values destinations;
  if (stores) {
    for (const Value value : d.sources(1, fragment.registers, fragment.register_type()))
      sources.push_back(value);
  } else {
    destinations = d.destinations(0, fragment.registers, fragment.register_type());
  }
  Instruction& move =
      d.emit_access(stores ? store_fragment : load_fragment, destinations, address, sources, mode)
          .instruction;
  move.target = number;
  move.steering = 0b11;
}

}  // namespace

void decode_matrix_move(Decoder& d) {
  if (d.is("wmma")) {
    decode_fragment_move(d);
    return gather_whole_warp(d);
  }
  d.require_one({"m8n8"});
  d.require_one({"b16"});
  const Mode mode{d.take("trans")};
  if (d.is("movmatrix")) {
    d.emit_uniform(transpose_tile, kB32, 1);
  } else {
    const size_t count = size_t{1} << d.require_one({"x1", "x2", "x4"});
    const Space space = d.take_space();
    if (d.is("stmatrix")) {
      d.emit_access(store_tiles, {}, d.address(0, space), d.sources(1, count, kB32), mode);
    } else {
      d.emit_access(load_tiles, d.destinations(0, count, kB32), d.address(1, space), {}, mode);
    }
  }
  gather_whole_warp(d);
}

}  // namespace kernfuzz::emulator
