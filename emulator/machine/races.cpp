#include "emulator/machine/races.hpp"

#include <algorithm>
#include <cstring>

#include "emulator/machine/faults.hpp"
#include "emulator/text.hpp"

namespace kernfuzz::emulator {
namespace {

constexpr uint32_t kUnderWay = (1U << 28U) - 1;  // later than any clock
constexpr uint32_t kWordBytes = 4;

uint32_t warp_of(Touch touch) { return touch.thread / kWarpSize; }

bool is_ordered(const Warp& warp, Touch earlier) {
  const uint32_t known = warp.clocks[warp_of(earlier)];
  if (earlier.clock != known) return earlier.clock < known;
  return warp_of(earlier) != warp.index || has_lane(warp.group, earlier.thread % kWarpSize);
}

bool clashes(const Warp& warp, Touch earlier, Touch now) {
  return (earlier.bytes & now.bytes) != 0 && !is_ordered(warp, earlier) &&
         (earlier.strong & now.strong) == 0;
}

// Lanes of one instruction may each take a part of a word.
void record(Touch& held, Touch now) {
  if (now.bytes != 0xf && held.pc == now.pc && held.clock == now.clock &&
      warp_of(held) == warp_of(now))
    now.bytes |= held.bytes;
  held = now;
}

// A kernel may race at every access, so only the first race on a variable is put into words.
bool is_first_race(const Warp& warp, const Access& access) {
  auto raced = warp.grid->raced[access.variable_index()];
  if (raced) return false;
  raced = true;
  return std::ranges::none_of(warp.grid->races, [&](const Fault& race) {
    return race.kernel == warp.grid->kernel.name && race.memory == access.name();
  });
}

void add_race(const Warp& warp, const Instruction& at, const Access& access, uint32_t thread,
              std::string message) {
  warp.grid->races.push_back(fault_at(warp.block->warps[thread / kWarpSize], at, thread % kWarpSize,
                                      FaultKind::race, std::move(message), access.name()));
}

// A race between a read and a write is put at the write, so that it is one finding whichever came
// first. `writes` is whether `now` is one.
[[gnu::noinline]] void report_race(const Warp& warp, const Instruction& at, const Access& access,
                                   Touch now, bool writes, Touch earlier, const char* its_verb) {
  if (!is_first_race(warp, access)) return;
  const Instruction& before = warp.grid->kernel.code[earlier.pc];
  const std::string part = "a part of " + access.described();
  if (earlier.clock == kUnderWay) {
    return add_race(
        warp, at, access, now.thread,
        text(writes ? "it wrote " : "it read ", part, " before the asynchronous copy to it by ",
             thread_text(warp, earlier.thread, before), " was waited for"));
  }
  const std::string other = writes ? thread_text(warp, earlier.thread, before) + " " + its_verb
                                   : thread_text(warp, now.thread, at) + " read";
  add_race(warp, writes ? at : before, access, (writes ? now : earlier).thread,
           text("it wrote ", part, " which ", other, " with no barrier between"));
}

template <typename Visit>
void for_each_word(const Warp& warp, const Instruction& at, const Access& access, uint32_t clock,
                   Visit visit) {
  const uint32_t words = (access.bytes() + kWordBytes - 1) / kWordBytes;
  const uint32_t bytes = (1U << std::min(access.bytes(), kWordBytes)) - 1;
  const auto pc = static_cast<uint64_t>(&at - warp.grid->kernel.code.data());
  WordHistory* history = warp.block->history.data();
  for (Mask lanes = access.lanes(); lanes != 0; lanes &= lanes - 1) {
    const int lane = first_lane(lanes);
    const uint64_t position = access.position(lane);
    const Touch now{bytes << position % kWordBytes, warp.index * kWarpSize + lane, at.mode.strong,
                    pc, clock};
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

}  // namespace

[[gnu::flatten]] void check_shared_read(Warp& warp, const Instruction& at, const Access& access) {
  for_each_word(warp, at, access, warp.clocks[warp.index], [&](WordHistory& word, Touch now, int) {
    if (clashes(warp, word.write, now))
      report_race(warp, at, access, now, false, word.write, "wrote");
    if (warp_of(word.reads[0]) != warp.index) word.reads[1] = word.reads[0];
    record(word.reads[0], now);
  });
}

[[gnu::flatten]] void check_shared_write(Warp& warp, const Instruction& at, const Access& access,
                                         Mask changing, bool asynchronous) {
  const uint32_t clock = asynchronous ? kUnderWay : warp.clocks[warp.index];
  for_each_word(warp, at, access, clock, [&](WordHistory& word, Touch now, int lane) {
    if (!has_lane(changing, lane)) {
      // Two that write one value may each go on to read it.
      const bool own_copy = word.write.clock == kUnderWay && warp_of(word.write) == warp.index;
      if (!own_copy && clashes(warp, word.write, now)) word.write.bytes &= ~now.bytes;
      return;
    }
    if (clashes(warp, word.write, now))
      report_race(warp, at, access, now, true, word.write, "wrote");
    for (const Touch read : word.reads) {
      if (clashes(warp, read, now)) report_race(warp, at, access, now, true, read, "read");
    }
    // An atomic must not hide its own warp's plain write from the atomics of other warps.
    const bool hides = now.strong != 0 && word.write.strong == 0 && word.write.bytes != 0 &&
                       warp_of(word.write) == warp.index && word.write.clock > warp.last_arrival;
    if (!hides) record(word.write, now);
  });
  if (!asynchronous) return;
  for_each_lane(access.lanes() & changing, [&](int lane) {
    warp.copies.push_back({static_cast<uint32_t>(access.position(lane)),
                           static_cast<uint8_t>(access.bytes()), static_cast<uint8_t>(lane),
                           warp.committed[lane]});
  });
}

void report_clashing_lanes(const Warp& warp, const Instruction& at, const Access& access,
                           int lane) {
  if (!is_first_race(warp, access)) return;
  add_race(warp, at, access, warp.index * kWarpSize + lane,
           text("it wrote a part of ", access.described(),
                " as another lane of its warp wrote another value there"));
}

void finish_copies(Warp& warp, Mask lanes, std::optional<uint32_t> latest) {
  std::erase_if(warp.copies, [&](const AsyncCopy& copy) {
    if (!has_lane(lanes, copy.lane) ||
        (latest && copy.group + *latest >= warp.committed[copy.lane]))
      return false;
    for (uint32_t at = copy.start; at < copy.start + copy.bytes; at += kWordBytes) {
      Touch& write = warp.block->history[at / kWordBytes].write;
      if (write.clock == kUnderWay && warp_of(write) == warp.index)
        write.clock = warp.clocks[warp.index];
    }
    return true;
  });
}

void join(Clocks& into, const Clocks& from) {
  for (uint32_t i = 0; i < kMaxWarps; ++i) into[i] = std::max(into[i], from[i]);
}

void release(Warp& warp) {
  join(warp.block->released, warp.clocks);
  warp.tick();
}

void acquire(Warp& warp) { join(warp.clocks, warp.block->released); }

void poll(Warp& warp, const Access& access) {
  acquire(warp);
  ++warp.polls;
  warp.polled_global = warp.polled_global || access.is_global();
}

}  // namespace kernfuzz::emulator
