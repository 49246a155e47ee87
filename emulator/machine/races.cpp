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

template <typename Visit>
void for_each_word(const Warp& warp, const Instruction& at, const Access& access, uint32_t clock,
                   Visit visit) {
  const uint32_t words = (access.bytes() + kWordBytes - 1) / kWordBytes;
  const uint32_t bytes = (1U << std::min(access.bytes(), kWordBytes)) - 1;
  const uint64_t pc = warp.pc_of(at);
  WordHistory* history = access.block().history.data();
  for (Mask lanes = access.lanes(); lanes != 0; lanes &= lanes - 1) {
    const int lane = first_lane(lanes);
    const uint64_t position = access.position(lane);
    const Touch now{bytes << position % kWordBytes, warp.id * kWarpSize + access.thread_lane(lane),
                    at.mode.strong, pc, clock};
    WordHistory* word = history + position / kWordBytes;
    // The four words of a vector mostly have one history, and then get one new history.
    if (words == 4 && std::memcmp(word, word + 1, 3 * sizeof(WordHistory)) == 0) {
      WordHistory all = *word;
      visit(all, now, lane);
      word[0] = word[1] = word[2] = word[3] = all;
      continue;
    }
    for (uint32_t i = 0; i < words; ++i) visit(word[i], now, lane);
  }
}

template <bool kAsynchronous>
[[gnu::flatten]] void find_races_of_read(Warp& warp, const Instruction& at, const Access& access) {
  bool raced = false;
  Touch ordered{};  // a tile's words mostly have one write
  for_each_word(warp, at, access, access.clock(), [&](WordHistory& word, Touch now, int) {
    if (!kAsynchronous || std::memcmp(&word.write, &ordered, sizeof ordered) != 0) {
      if (kAsynchronous ? clashes_with_read(warp, word.write, now)
                        : clashes(warp, word.write, now)) {
        raced = true;
        report_race(warp, access, now, false, word.write, true);
      } else if (now.bytes == 0xf) {
        ordered = word.write;
      }
    }
    // A warp's read does not stand for an earlier one that may still be in flight.
    const Touch latest = word.reads[0];
    if (warp_of(latest) != warp.id || (!kAsynchronous && latest.clock > kLastClock))
      word.reads[1] = latest;
    record(word.reads[0], now);
  });
  if (raced) log_race(warp, at, access, access.lanes(), false);
}

[[gnu::flatten]] void find_races_of_write(Warp& warp, const Instruction& at, const Access& access,
                                          Mask changing, bool asynchronous) {
  const uint32_t clock = asynchronous ? kUnderWay : access.clock();
  bool raced = false;
  const auto check = [&](Touch now, Touch earlier, bool earlier_writes) {
    if (!clashes(warp, earlier, now)) return;
    raced = true;
    report_race(warp, access, now, true, earlier, earlier_writes);
  };
  for_each_word(warp, at, access, clock, [&](WordHistory& word, Touch now, int lane) {
    if (!has_lane(changing, lane)) {
      // Two that write one value may each go on to read it.
      if (!is_own_copy(warp, word.write) && clashes(warp, word.write, now))
        word.write.bytes &= ~now.bytes;
      return;
    }
    check(now, word.write, true);
    for (const Touch read : word.reads) check(now, read, false);
    if (!would_hide(warp, word.write, now)) record(word.write, now);
  });
  if (raced) log_race(warp, at, access, changing, true);
}

void finish_copy(Warp& warp, const AsyncCopy& copy) {
  if (warp.grid->racy != nullptr) return warp.grid->racy->finish_copy(warp, copy);
  for (uint32_t at = copy.start; at < copy.start + copy.bytes; at += kWordBytes) {
    Touch& write = warp.block->history[at / kWordBytes].write;
    if (is_own_copy(warp, write)) write.clock = warp.clock();
  }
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
  for_each_lane(access.lanes() & (racy != nullptr ? kAllLanes : changing), [&](int lane) {
    warp.copies.push_back({static_cast<uint32_t>(access.position(lane)),
                           static_cast<uint8_t>(access.bytes()), static_cast<uint8_t>(lane),
                           warp.committed[lane]});
  });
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
  std::erase_if(warp.copies, [&](const AsyncCopy& copy) {
    if (!has_lane(lanes, copy.lane) ||
        (latest && copy.group + *latest >= warp.committed[copy.lane]))
      return false;
    finish_copy(warp, copy);
    return true;
  });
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
