#include "emulator/machine/races.hpp"

#include <algorithm>
#include <cstring>

#include "emulator/machine/racy_values.hpp"

namespace kernfuzz::emulator {
namespace {

// A kernel may race at every access, so only the first race on a variable is put into words.
bool is_first_race(const Warp& warp, const Access& access) {
  return !warp.grid->raced[access.variable_index()] &&
         !warp.grid->race_log->first_races.contains(access.variable_index());
}

[[gnu::noinline]] void report_race(const Warp& warp, const Access& access, Touch now, bool writes,
                                   Touch earlier, bool earlier_writes) {
  if (!is_first_race(warp, access)) return;
  warp.grid->race_log->first_races[access.variable_index()] =
      race_between(warp, access, now, writes, earlier, earlier_writes);
}

[[gnu::noinline]] void log_race(const Warp& warp, const Instruction& at, const Access& access,
                                Mask lanes, bool writes) {
  if (!warp.grid->raced[access.variable_index()])
    warp.grid->race_log->add(warp, at, access, lanes, writes);
}

Touches touches_of(const Warp& warp, const Instruction& at, const Access& access, uint32_t clock) {
  const uint32_t thread = warp.id * kWarpSize + access.thread_lane(0);
  return {{0xf, thread, at.mode.strong, warp.pc_of(at), clock},
          access.thread_lane(1) == access.thread_lane(0)};
}

/// Sees the usual reasons why an earlier access is no race, more quickly than `clashes`.
struct Past {
  explicit Past(const Warp& warp) : clocks(warp.clocks.data()), own(warp.id) {}
  bool has(Touch earlier) const {
    const uint32_t other = warp_of(earlier);
    return earlier.clock < clocks[other] + (other != own ? 1 : 0) || earlier.bytes == 0;
  }

  const uint32_t* clocks;
  uint32_t own;
};

// Returns whether it races.
[[gnu::noinline]] bool check_read_after(const Warp& warp, const Access& access, Touch write,
                                        Touch now) {
  if (!clashes_with_read(warp, write, now)) return false;
  report_race(warp, access, now, false, write, true);
  return true;
}

void find_races_of_read(Warp& warp, const Instruction& at, const Access& access, Touches touches) {
  const Past past(warp);
  const bool needs_fence = is_of_operation(touches.of_lane_0);
  bool raced = false;
  Touch ordered{};  // a tile's words mostly have one write
  access.block().history.for_each(access.places(), touches, [&](WordHistory& word, Touch now, int) {
    const Touch write = word.write;
    if (bits_of(write) == bits_of(ordered) || (!needs_fence && past.has(write))) return;
    if (check_read_after(warp, access, write, now)) {
      raced = true;
    } else if (now.bytes == 0xf) {
      ordered = write;
    }
  });
  if (raced) log_race(warp, at, access, access.lanes(), false);
}

// Returns whether it races.
[[gnu::noinline]] bool check_write_after(const Warp& warp, const Access& access,
                                         const WordHistory& word, Touch now) {
  bool raced = false;
  const auto check = [&](Touch earlier, bool earlier_writes) {
    if (!clashes(warp, earlier, now)) return;
    raced = true;
    report_race(warp, access, now, true, earlier, earlier_writes);
  };
  check(word.write, true);
  for (const Touch read : word.reads) check(read, false);
  return raced;
}

void find_races_of_write(Warp& warp, const Instruction& at, const Access& access, Mask changing,
                         bool asynchronous) {
  SharedHistory& history = access.block().history;
  const Touches touches = touches_of(warp, at, access, asynchronous ? kUnderWay : access.clock());
  const Past past(warp);
  bool raced = false;
  if (history.begin_write(access.places(), touches)) {
    const auto write_over_settled = [&](WordHistory& word, Touch now, int lane) {
      if (!has_lane(changing, lane)) return;
      // Only a copy by another of its own lanes can be in flight here.
      if (word.write.clock > kLastClock)
        raced |= check_write_after(warp, access, {word.write}, now);
      record(word.write, now);
    };
    history.for_each(access.places(), touches, write_over_settled, changing);
  } else {
    history.for_each(access.places(), touches, [&](WordHistory& word, Touch now, int lane) {
      if (!has_lane(changing, lane)) {
        // Two that write one value may each go on to read it.
        if (!past.has(word.write) && !is_own_copy(warp, word.write) &&
            clashes(warp, word.write, now))
          word.write.bytes &= ~now.bytes;
        return;
      }
      if (!past.has(word.write) || !past.has(word.reads[0]) || !past.has(word.reads[1]))
        raced |= check_write_after(warp, access, word, now);
      if (!would_hide(warp, word.write, now)) record(word.write, now);
    });
  }
  if (raced) log_race(warp, at, access, changing, true);
}

void finish_copies_of(Warp& warp, const AsyncCopies& copies, Mask lanes) {
  SharedPlaces places = copies.places;
  places.lanes = lanes;
  if (RacyValues* racy = warp.grid->racy; racy != nullptr) {
    return for_each_lane(lanes, [&](int lane) {
      racy->finish_copy(warp, {places.starts[lane], static_cast<uint8_t>(places.bytes),
                               static_cast<uint8_t>(lane), copies.groups[lane]});
    });
  }
  const auto finish = [id = warp.id, clock = warp.clock()](WordHistory& word, Touch, int) {
    Touch write = word.write;
    if (write.clock != kUnderWay || warp_of(write) != id) return;
    write.clock = clock;
    word.write = write;
  };
  warp.block->history.for_each(places, {}, finish);
}

}  // namespace

void check_shared_read(Warp& warp, const Instruction& at, const Access& access) {
  if (warp.grid->racy != nullptr) return;
  SharedHistory& history = access.block().history;
  const Touches touches = touches_of(warp, at, access, access.clock());
  // A barrier is no proxy fence, so an asynchronous read looks at settled writes too.
  if (is_of_operation(touches.of_lane_0) || history.has_unsettled_write(access.places()))
    find_races_of_read(warp, at, access, touches);
  history.add_read(access.places(), touches);
}

void check_shared_write(Warp& warp, const Instruction& at, const Access& access, Mask changing,
                        bool asynchronous) {
  RacyValues* racy = warp.grid->racy;
  racy != nullptr ? racy->write(warp, at, access, changing, asynchronous)
                  : find_races_of_write(warp, at, access, changing, asynchronous);
  if (!asynchronous) return;
  const Mask lanes = access.lanes() & (racy != nullptr ? kAllLanes : changing);
  if (lanes == 0) return;
  warp.copies.push_back({access.places(), warp.committed});
  warp.copies.back().places.lanes = lanes;
}

void report_clashing_lanes(const Warp& warp, const Instruction& at, const Access& access, int lane,
                           uint32_t first, uint32_t count) {
  if (RacyValues* racy = warp.grid->racy; racy != nullptr) {
    if (const Taint taint = racy->clash_of_lanes(warp, at, access, lane); taint.lanes != 0)
      std::memset(access.shadow(lane) + first, taint.origin, count);
    return;
  }
  log_race(warp, at, access, kLaneBits[lane], true);
  if (is_first_race(warp, access))
    warp.grid->race_log->first_races[access.variable_index()] =
        race_of_lanes(warp, at, access, lane);
}

void finish_copies(Warp& warp, Mask lanes, std::optional<uint32_t> latest) {
  for (AsyncCopies& copies : warp.copies) {
    Mask due = latest ? 0 : kAllLanes;
    for (uint32_t lane = 0; lane < kWarpSize; ++lane)
      due |= copies.groups[lane] + latest.value_or(0) < warp.committed[lane] ? kLaneBits[lane] : 0;
    due &= lanes & copies.places.lanes;
    if (due != 0) finish_copies_of(warp, copies, due);
    copies.places.lanes &= ~due;
  }
  std::erase_if(warp.copies, [](const AsyncCopies& copies) { return copies.places.lanes == 0; });
}

void note_wait(Warp& warp, uint32_t operation) {
  Operations& operations = *warp.grid->operations;
  if (operation == 0 || operations.has_ended(operation, warp.clocks)) return;
  warp.tick();
  operations.note_wait(operation, warp.id, warp.clock());
}

void fence_async_proxy(Warp& warp) {
  if (!warp.grid->kernel.uses_async_proxy) return;
  const uint32_t warps = warp.grid->warps_per_cluster();
  std::copy_n(warp.clocks.begin(), warps, warp.clocks.begin() + warps);
  warp.tick();
}

void release(Warp& warp) {
  join(warp.block->cluster->released, warp.clocks);
  warp.tick();
}

void acquire(Warp& warp) { join(warp.clocks, warp.block->cluster->released); }

void poll(Warp& warp, const Access& access) {
  acquire(warp);
  ++warp.polls;
  warp.polled_global = warp.polled_global || access.is_global();
}

}  // namespace kernfuzz::emulator
