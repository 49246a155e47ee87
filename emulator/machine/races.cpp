#include "emulator/machine/races.hpp"

#include <algorithm>
#include <cstring>

#include "emulator/machine/racy_values.hpp"

namespace kernfuzz::emulator {
namespace {

// Lanes of one instruction may each take a part of a word.
void record(Touch& held, Touch now) {
  if (now.bytes != 0xf && held.pc == now.pc && held.clock == now.clock &&
      warp_of(held) == warp_of(now))
    now.bytes |= held.bytes;
  held = now;
}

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

bool is_of_vectors(const Access& access) {
  return access.bytes() == SharedHistory::kVectorBytes &&
         access.position(first_lane(access.lanes())) % SharedHistory::kVectorBytes == 0;
}

/// Calls `visit(history, touch, lane)` for all that the access reaches.
template <typename Visit>
[[gnu::always_inline]] inline void for_each_word(const Warp& warp, const Instruction& at,
                                                 const Access& access, uint32_t clock,
                                                 Visit visit) {
  SharedHistory& history = access.block().history;
  const Touch of_lane_0{0xf, warp.id * kWarpSize + access.thread_lane(0), at.mode.strong,
                        warp.pc_of(at), clock};
  // A thread's number is in the bits above `bytes`.
  const uint64_t lane_step = uint64_t(access.thread_lane(1) - access.thread_lane(0)) << 4U;
  const auto touch_of = [=](int lane) {
    return std::bit_cast<Touch>((bits_of(of_lane_0) + lane * lane_step) | 0xfU);
  };
  const uint32_t size = access.bytes();
  if (is_of_vectors(access)) {
    for (Mask lanes = access.lanes(); lanes != 0; lanes &= lanes - 1) {
      const int lane = first_lane(lanes);
      history.visit_vector(access.position(lane),
                           [&](WordHistory& word) __attribute__((always_inline)) {
                             visit(word, touch_of(lane), lane);
                           });
    }
    return;
  }
  const uint32_t bytes = (1U << std::min(size, kWordBytes)) - 1;
  for (Mask lanes = access.lanes(); lanes != 0; lanes &= lanes - 1) {
    const int lane = first_lane(lanes);
    const uint64_t position = access.position(lane);
    Touch now = touch_of(lane);
    now.bytes = bytes << position % kWordBytes;
    for (uint32_t i = 0; i < size; i += kWordBytes) visit(history.word(position + i), now, lane);
  }
}

// The usual reason why an access is no race, and the quickest to see.
bool is_past(const uint32_t* clocks, Touch earlier) {
  return earlier.clock < clocks[warp_of(earlier)] || earlier.bytes == 0;
}

// Returns whether it races.
[[gnu::noinline]] bool check_read_after(const Warp& warp, const Access& access, Touch write,
                                        Touch now) {
  if (!clashes_with_read(warp, write, now)) return false;
  report_race(warp, access, now, false, write, true);
  return true;
}

template <bool kAsynchronous>
void find_races_of_read(Warp& warp, const Instruction& at, const Access& access) {
  const uint32_t id = warp.id;
  const uint32_t* clocks = warp.clocks.data();
  bool raced = false;
  Touch ordered{};  // a tile's words mostly have one write
  const auto read = [&](WordHistory& word, Touch now, int) __attribute__((always_inline)) {
    const Touch write = word.write;
    if ((kAsynchronous || !is_past(clocks, write)) && bits_of(write) != bits_of(ordered))
        [[unlikely]] {
      if (check_read_after(warp, access, write, now)) {
        raced = true;
      } else if (now.bytes == 0xf) {
        ordered = write;
      }
    }
    // A warp's read does not stand for an earlier one that may still be in flight.
    const Touch latest = word.reads[0];
    if (warp_of(latest) != id || (!kAsynchronous && latest.clock > kLastClock))
      word.reads[1] = latest;
    record(word.reads[0], now);
  };
  for_each_word(warp, at, access, access.clock(), read);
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
  const uint32_t* clocks = warp.clocks.data();
  bool raced = false;
  const auto write = [&](WordHistory& word, Touch now, int lane) __attribute__((always_inline)) {
    if (!has_lane(changing, lane)) {
      // Two that write one value may each go on to read it.
      if (!is_past(clocks, word.write) && !is_own_copy(warp, word.write) &&
          clashes(warp, word.write, now))
        word.write.bytes &= ~now.bytes;
      return;
    }
    if (!is_past(clocks, word.write) || !is_past(clocks, word.reads[0]) ||
        !is_past(clocks, word.reads[1]))
      raced = check_write_after(warp, access, word, now) || raced;
    if (!would_hide(warp, word.write, now)) record(word.write, now);
  };
  for_each_word(warp, at, access, asynchronous ? kUnderWay : access.clock(), write);
  if (raced) log_race(warp, at, access, changing, true);
}

void finish_copies_of(Warp& warp, const AsyncCopies& copies, Mask lanes) {
  if (RacyValues* racy = warp.grid->racy; racy != nullptr) {
    return for_each_lane(lanes, [&](int lane) {
      racy->finish_copy(warp, {copies.starts[lane], static_cast<uint8_t>(copies.bytes),
                               static_cast<uint8_t>(lane), copies.groups[lane]});
    });
  }
  SharedHistory& history = warp.block->history;
  const auto finish = [id = warp.id, clock = warp.clock()](WordHistory& word) {
    Touch write = word.write;
    if (write.clock == kUnderWay && warp_of(write) == id) write.clock = clock;
    word.write = write;
  };
  const uint32_t bytes = copies.bytes;
  for_each_lane(lanes, [&](int lane) {
    const uint32_t start = copies.starts[lane];
    if (bytes == SharedHistory::kVectorBytes && start % bytes == 0)
      return history.visit_vector(start, finish);
    for (uint32_t i = 0; i < bytes; i += kWordBytes) finish(history.word(start + i));
  });
}

}  // namespace

void check_shared_read(Warp& warp, const Instruction& at, const Access& access) {
  if (warp.grid->racy != nullptr) return;
  access.clock() > kLastClock ? find_races_of_read<true>(warp, at, access)
                              : find_races_of_read<false>(warp, at, access);
}

void check_shared_write(Warp& warp, const Instruction& at, const Access& access, Mask changing,
                        bool asynchronous) {
  RacyValues* racy = warp.grid->racy;
  racy != nullptr ? racy->write(warp, at, access, changing, asynchronous)
                  : find_races_of_write(warp, at, access, changing, asynchronous);
  if (!asynchronous) return;
  AsyncCopies copies{access.lanes() & (racy != nullptr ? kAllLanes : changing),
                     access.bytes(),
                     {},
                     warp.committed};
  if (copies.lanes == 0) return;
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) copies.starts[lane] = access.position(lane);
  warp.copies.push_back(copies);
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
    finish_copies_of(warp, copies, copies.lanes & lanes & due);
    copies.lanes &= ~(lanes & due);
  }
  std::erase_if(warp.copies, [](const AsyncCopies& copies) { return copies.lanes == 0; });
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
