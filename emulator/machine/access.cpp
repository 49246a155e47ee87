#include "emulator/machine/access.hpp"

#include <cstring>

#include "emulator/machine/clusters.hpp"
#include "emulator/machine/faults.hpp"
#include "emulator/machine/global_races.hpp"
#include "emulator/machine/racy_values.hpp"
#include "emulator/text.hpp"

namespace kernfuzz::emulator {
namespace {

template <typename Word>
Mask tainted_lanes(const Access& access, uint32_t first) {
  Mask tainted = 0;
  for_each_lane(access.lanes(), [&](int lane) {
    Word shadow = 0;
    std::memcpy(&shadow, access.shadow(lane) + first, sizeof(Word));
    tainted |= (shadow != 0 ? Mask{1} : 0) << lane;
  });
  return tainted;
}

using LaneVector [[gnu::vector_size(kVectorBytes)]] = uint64_t;

LaneVector vector_at(const void* bytes) {
  LaneVector vector;
  std::memcpy(&vector, bytes, sizeof vector);
  return vector;
}

bool is_zero(LaneVector vector) { return (vector[0] | vector[1]) == 0; }

// It may say no for a lane that is not active.
bool are_all_shared(const Lanes<uint64_t>& addresses, Mask active) {
  if (!in_window(addresses[first_lane(active)], kSharedWindow)) return false;
  uint64_t bits = 0;
  for (const uint64_t address : addresses) bits |= address ^ kSharedWindow;
  return bits < kWindowBytes;
}

/// As `for_each_lane`, with less to do between the lanes of a whole warp.
template <typename Visit>
void for_each_lane_unrolled(Mask lanes, Visit visit) {
  if (lanes != kAllLanes) return for_each_lane(lanes, visit);
#pragma GCC unroll 32
  for (int lane = 0; lane < static_cast<int>(kWarpSize); ++lane) visit(lane);
}

template <size_t kBytes>
void set_shadow(const Access& access, uint32_t first, Mask lanes, Origin origin) {
  for_each_lane(lanes, [&](int lane) { std::memset(access.shadow(lane) + first, origin, kBytes); });
}

}  // namespace

Lanes<uint64_t> generic_addresses(const Warp& warp, Slot base, bool narrow, int64_t offset,
                                  Space space) {
  Lanes<uint64_t> addresses;
  const uint64_t window =
      space == Space::shared ? kSharedWindow : (space == Space::local ? kLocalWindow : 0);
  const uint64_t kept = window != 0 || narrow ? kWindowBytes - 1 : ~uint64_t{0};
  const auto fill = [&](const auto& bases) {
    for (uint32_t lane = 0; lane < kWarpSize; ++lane)
      addresses[lane] = ((bases[lane] + static_cast<uint64_t>(offset)) & kept) + window;
  };
  narrow ? fill(lanes_of(warp, base)) : fill(lanes_of<uint64_t>(warp, base));
  if (space != Space::param) return addresses;
  // A kernel's parameters have global addresses, and a function's have local ones.
  for (uint64_t& address : addresses) address += address < kWindowBytes ? kLocalWindow : 0;
  return addresses;
}

// Nearly every access to shared memory is aligned, and within one variable of the warp's own block.
// That takes only 32-bit arithmetic to see. Returns false, and has done nothing, for any other.
template <typename Word>
bool Access::select_all_shared(const Lanes<Word>& bases, uint32_t offset, uint32_t alignment) {
  Grid& grid = *warp_.grid;
  const Mask lanes = pending_;
  if (lanes == 0 || at_.mode.swaps_word) return false;
  // Lanes that are not active take the address of one that is.
  const uint32_t of_first = bases[first_lane(lanes)] + offset;
  Lanes<uint32_t> addresses;
  uint32_t least = UINT32_MAX;
  uint32_t greatest = 0;
  uint32_t bits = 0;
#pragma omp simd simdlen(32) reduction(min : least) reduction(max : greatest) reduction(| : bits)
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    const uint32_t own = bases[lane] + offset;
    const uint32_t address = addresses[lane] = (lanes & kLaneBits[lane]) != 0 ? own : of_first;
    least = address < least ? address : least;
    greatest = address > greatest ? address : greatest;
    bits |= address;
  }
  // An address in another block is past all variables.
  const uint32_t index = least / kVariableSpacing;
  if ((bits & (alignment - 1)) != 0 || index >= grid.kernel.shared.size()) return false;
  const SharedVariable& variable = grid.kernel.shared[index];
  if (least < variable.address ||
      uint64_t{greatest} + bytes_ > variable.address + shared_bytes_of(grid, variable))
    return false;
  const uint32_t shift = variable.start - variable.address;
#pragma GCC unroll 32
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) places_.starts[lane] = addresses[lane] + shift;
#pragma GCC unroll 32
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) positions_[lane] = places_.starts[lane];
  places_.lanes = lanes_ = std::exchange(pending_, 0);
  places_.bytes = bytes_;
  places_.first = least + shift;
  places_.end = greatest + shift + bytes_;
  variable_ = &variable;
  block_ = warp_.block;
  data_ = block_->shared.data();
  shadow_ = block_->shadow.data();
  ++grid.counts.shared_accesses;
  return is_selected_ = true;
}

Access::Access(Warp& warp, const Instruction& at, const Lanes<uint64_t>& addresses, Mask active,
               Verb verb, uint32_t bytes, uint32_t alignment, Issuer issuer)
    : warp_(warp), at_(at), pending_(active), verb_(verb), bytes_(bytes), issuer_(issuer) {
  if (active != 0 && are_all_shared(addresses, active) &&
      select_all_shared(addresses, 0, alignment))
    return;
  addresses_ = addresses;
  check_alignment(alignment);
}

Access::Access(Warp& warp, const Instruction& at, Mask active, Verb verb, uint32_t bytes)
    : warp_(warp), at_(at), pending_(active), verb_(verb), bytes_(bytes) {
  const bool narrow = at.mode.narrow_address;
  if (at.mode.space == Space::shared &&
      (narrow ? select_all_shared(lanes_of(warp, at.s(0)), at.offset, bytes)
              : select_all_shared(lanes_of<uint64_t>(warp, at.s(0)), at.offset, bytes)))
    return;
  addresses_ = generic_addresses(warp, at.s(0), narrow, at.offset, at.mode.space);
  check_alignment(bytes);
}

// Here and in `select`, all lanes are tried at once, and the active ones only if that fails.
void Access::check_alignment(uint32_t alignment) const {
  uint64_t bits = 0;
  for (const uint64_t address : addresses_) bits |= address;
  if ((bits & (alignment - 1)) == 0) return;
  for_each_lane(pending_, [&](int lane) {
    if ((addresses_[lane] & (alignment - 1)) != 0) misaligned(lane, alignment);
  });
}

// Takes the first lane alone, if its word is only partly within that range.
bool Access::select_partial_word(uint64_t first, uint64_t bytes, int64_t start) {
  const int lane = first_lane(pending_);
  uint32_t outside = 0;
  for (uint32_t i = 0; i < kWordBytes; ++i)
    outside |= addresses_[lane] + i - first >= bytes ? 1U << i : 0;
  if (outside == 0 || outside == 0xf) return false;
  outside_ = outside;
  lanes_ = kLaneBits[lane];
  positions_[lane] = addresses_[lane] - first + start;
  return true;
}

Region* Access::region_at(uint64_t address) const {
  Grid& grid = *warp_.grid;
  for (Region* region : grid.recent_regions) {
    if (region != nullptr && address - region->first() < region->bytes) return region;
  }
  GlobalMemory& memory = grid.memory;
  Region* region = memory.find(address);
  for (uint32_t i = 1; at_.mode.swaps_word && region == nullptr && i < kWordBytes; ++i)
    region = memory.find(address + i);
  return grid.recent_regions[grid.searches++ % grid.recent_regions.size()] = region;
}

void Access::check_change(int lane, uint64_t changed_bits) const {
  for (uint32_t i = 0; outside_ != 0 && i < kWordBytes; ++i) {
    if (!has_lane(outside_, i) || (changed_bits >> (8 * i) & 0xffU) == 0) continue;
    // Two views of one tensor can share a word.
    if (!is_global() || warp_.grid->memory.find(addresses_[lane] + i) == nullptr)
      stop_out_of_bounds(lane);
  }
}

// Takes the lanes that stay within `bytes` from the address `first`, which is `start` in the data.
void Access::select(uint64_t first, uint64_t bytes, int64_t start) {
  if (at_.mode.swaps_word && select_partial_word(first, bytes, start)) return;
  if (bytes < bytes_) return;
  const uint64_t last = bytes - bytes_;
  uint64_t signs = 0;
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    const uint64_t offset = addresses_[lane] - first;
    positions_[lane] = offset + start;
    signs |= offset | (last - offset);
  }
  lanes_ = pending_;
  if (static_cast<int64_t>(signs) >= 0) return;
  for_each_lane(pending_, [&](int lane) {
    if (addresses_[lane] - first > last) lanes_ &= ~kLaneBits[lane];
  });
}

void Access::select_shared(int lane) {
  const Grid& grid = *warp_.grid;
  variable_ = shared_variable_near(grid, addresses_[lane]);
  if (variable_ == nullptr) stop_out_of_bounds(lane);
  const uint64_t rank_part = rank_part_of(grid, addresses_[lane]);
  block_ =
      rank_part == 0 ? warp_.block : &warp_.block->cluster->blocks[rank_part / kRankSpacing - 1];
  if (block_ != warp_.block) note_visit(lane);
  select(kSharedWindow + rank_part + variable_->address, shared_bytes_of(grid, *variable_),
         variable_->start);
  data_ = block_->shared.data();
  shadow_ = block_->shadow.data();
  places_ = {{}, lanes_, bytes_, UINT32_MAX, 0};
  for_each_lane(lanes_, [&](int own) {
    const uint32_t start = places_.starts[own] = positions_[own];
    places_.first = std::min(places_.first, start);
    places_.end = std::max(places_.end, start + bytes_);
  });
}

void Access::note_visit(int lane) const {
  Touch visit = warp_.moment(at_, thread_lane(lane));
  visit.clock = clock();
  visit_block(warp_, *block_, visit);
}

void Access::select_next() {
  Grid& grid = *warp_.grid;
  const int lane = first_lane(pending_);
  const uint64_t address = addresses_[lane];
  lanes_ = 0;
  outside_ = 0;
  region_ = nullptr;
  variable_ = nullptr;
  if (in_window(address, kSharedWindow)) {
    select_shared(lane);
    ++grid.counts.shared_accesses;
  } else if (in_window(address, kLocalWindow)) {
    select(kLocalWindow + kVariableSpacing / 2, grid.kernel.local_bytes, 0);
    for (uint64_t i = 0; i < kWarpSize; ++i) positions_[i] += i * grid.kernel.local_bytes;
    data_ = warp_.local.data();
    shadow_ = warp_.local_shadow.data();
  } else if (region_ = region_at(address); region_ != nullptr) {
    if (region_->read_only && verb_ != Verb::read) {
      stop_at(warp_, at_, thread_lane(lane), FaultKind::out_of_bounds,
              text(deed(), " in ", region_->name, ", which is read-only"), region_->name);
    }
    select(region_->first(), region_->bytes, 0);
    data_ = region_->data;
    shadow_ = region_->shadow.empty() || grid.racy != nullptr ? nullptr : region_->shadow.data();
    if (grid.undo_log != nullptr) log_for_undoing(*grid.undo_log);
    ++grid.counts.global_accesses;
    if (grid.global_races != nullptr) grid.global_races->note(warp_, at_, *this, *region_, verb_);
  }
  if (!has_lane(lanes_, lane)) stop_out_of_bounds(lane);
  pending_ &= ~lanes_;
}

void Access::log_for_undoing(UndoLog& log) const {
  if (verb_ != Verb::write) log.note_read(region_);
  if (verb_ == Verb::read || !log.has_read(region_)) return;
  std::span<std::byte> run;  // of neighbouring lanes
  for_each_lane(lanes_, [&](int lane) {
    if (data(lane) != std::to_address(run.end())) {
      if (!run.empty()) log.save(run.data(), run.size());
      run = {data(lane), 0};
    }
    run = {run.data(), run.size() + bytes_};
  });
  if (!run.empty()) log.save(run.data(), run.size());
}

std::string Access::name() const {
  if (is_shared()) return variable_->name;
  return is_global() ? region_->name : "local memory";
}

Taint Access::read_vectors(std::byte* to) const {
  const std::byte* data = data_;
  const Origin* shadow = shadow_;
  const auto copy = [&](int lane, int64_t position) {
    std::memcpy(to + lane * kVectorBytes, data + position, kVectorBytes);
  };
  LaneVector origins{};
  if (shadow == nullptr) {
    for_each_lane_unrolled(lanes_, [&](int lane) { copy(lane, positions_[lane]); });
  } else {
    for_each_lane_unrolled(lanes_, [&](int lane) {
      const int64_t position = positions_[lane];
      origins |= vector_at(shadow + position);
      copy(lane, position);
    });
  }
  return is_zero(origins) && warp_.grid->racy == nullptr ? Taint{} : taint_read(0, kVectorBytes);
}

Mask Access::write_vectors(const std::byte* from, Taint taint) const {
  std::byte* data = data_;
  Mask changing = 0;
  for_each_lane_unrolled(lanes_, [&](int lane) {
    std::byte* to = data + static_cast<int64_t>(positions_[lane]);
    const LaneVector vector = vector_at(from + lane * kVectorBytes);
    changing |= (is_zero(vector ^ vector_at(to)) ? 0 : Mask{1}) << lane;
    std::memcpy(to, &vector, kVectorBytes);
  });
  mark_written(0, kVectorBytes, taint);
  return changing;
}

bool Access::holds_vectors(const std::byte* vectors) const {
  LaneVector differences{};
  for_each_lane_unrolled(lanes_, [&](int lane) {
    differences |= vector_at(data(lane)) ^ vector_at(vectors + lane * kVectorBytes);
  });
  return is_zero(differences);
}

Taint Access::taint_read(uint32_t first, uint32_t count) const {
  RacyValues* racy = warp_.grid->racy;
  if (racy == nullptr || (!is_shared() && !is_global())) return stored_taint(first, count);
  return stored_taint(first, count) | racy->read(warp_, at_, *this, first, count);
}

Taint Access::stored_taint(uint32_t first, uint32_t count) const {
  if (!has_shadow()) return {};
  if (outside_ != 0) {  // one byte stands for the element that is inside
    first = std::countr_one(outside_);
    count = 1;
  }
  Mask tainted = 0;
  for (uint32_t at = first; count >= 8 && at < first + count; at += 8)
    tainted |= tainted_lanes<uint64_t>(*this, at);
  if (count == 4) tainted = tainted_lanes<uint32_t>(*this, first);
  if (count == 2) tainted = tainted_lanes<uint16_t>(*this, first);
  if (count == 1) tainted = tainted_lanes<uint8_t>(*this, first);
  if (tainted == 0) return {};
  const int lane = first_lane(tainted);
  const Origin* found = shadow(lane) + first;
  while (*found == 0) ++found;
  if (*found != kNeverWritten) return {tainted, *found};
  return {tainted,
          note_uninitialised(warp_, at_, thread_lane(lane), "read a part of", described())};
}

void Access::mark_written(uint32_t first, uint32_t count, Taint taint) const {
  taint.lanes &= lanes_;
  if (taint.lanes != 0 && is_global() && warp_.grid->racy != nullptr)
    warp_.grid->racy->reach(warp_, at_, taint, region_->name);
  if (!has_shadow()) return;
  if (taint.lanes != 0 && is_global()) region_->has_taint = true;
  if (outside_ != 0) {
    for (uint32_t i = 0; i < kWordBytes; ++i) {
      if (!has_lane(outside_, i))
        shadow(first_lane(lanes_))[i] = taint.lanes != 0 ? taint.origin : 0;
    }
    return;
  }
  if (count == kVectorBytes && taint.lanes == 0) {
    Origin* shadow = shadow_ + first;
    return for_each_lane_unrolled(lanes_, [&](int lane) {
      std::memset(shadow + static_cast<int64_t>(positions_[lane]), 0, kVectorBytes);
    });
  }
  const auto set = [&](Mask lanes, Origin origin) {
    for (uint32_t at = first; count >= 16 && at < first + count; at += 16)
      set_shadow<16>(*this, at, lanes, origin);
    if (count == 8) set_shadow<8>(*this, first, lanes, origin);
    if (count == 4) set_shadow<4>(*this, first, lanes, origin);
    if (count == 2) set_shadow<2>(*this, first, lanes, origin);
    if (count == 1) set_shadow<1>(*this, first, lanes, origin);
  };
  set(lanes_ & ~taint.lanes, 0);
  if (taint.lanes != 0) set(taint.lanes, taint.origin);
}

}  // namespace kernfuzz::emulator
