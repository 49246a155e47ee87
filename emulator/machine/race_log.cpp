#include "emulator/machine/race_log.hpp"

#include <algorithm>

#include "emulator/machine/faults.hpp"
#include "emulator/text.hpp"

namespace kernfuzz::emulator {
namespace {

constexpr size_t kMostLogBytes = size_t{1} << 28U;
constexpr size_t kBytesPerLoggedWord = 128;  // about, with its share of the map

Fault race_at(const Warp& warp, const Access& access, Touch touch, std::string message) {
  return fault_at(warp.block->warps[warp_of(touch)], warp.grid->kernel.code[touch.pc],
                  touch.thread % kWarpSize, FaultKind::race, std::move(message), access.name());
}

}  // namespace

bool RaceLog::is_complete() const {
  return words.size() * kBytesPerLoggedWord + viewpoints.size() * sizeof(Viewpoint) +
             writes * sizeof(RacingWrites::Write) <
         kMostLogBytes;
}

void RaceLog::add(const Warp& warp, const Instruction& at, const Access& access, Mask lanes,
                  bool is_write) {
  if (!is_complete()) return;
  raced_in_any_block.resize(warp.block->history.size());
  if (is_write) viewpoints.push_back({warp.clocks, warp.index, warp.group});
  const auto add_touch = [&](uint64_t word, Touch touch) {
    raced_in_any_block[word] = true;
    std::vector<RacingWrites>& writers = words[word_key(*warp.block, word)];
    if (!is_write) return;
    auto own = std::ranges::find_if(writers, [&](const RacingWrites& other) {
      return other.touch.thread == touch.thread && other.touch.bytes == touch.bytes &&
             other.touch.strong == touch.strong;
    });
    if (own == writers.end()) own = writers.insert(own, {touch});
    own->writes.push_back({warp.grid->counts.shared_accesses, static_cast<uint32_t>(touch.pc),
                           static_cast<uint32_t>(viewpoints.size() - 1)});
    ++writes;
  };
  for_each_lane(lanes, [&](int lane) {
    for_each_touch(warp, at, access, lane, 0, access.bytes(), add_touch);
  });
}

const std::vector<RacingWrites>* RaceLog::find(const Block& block, uint64_t word) const {
  if (word >= raced_in_any_block.size() || !raced_in_any_block[word]) return nullptr;
  const auto found = words.find(word_key(block, word));
  return found == words.end() ? nullptr : &found->second;
}

// A race between a read and a write is put at the write, so that it is one finding whichever came
// first.
Fault race_between(const Warp& warp, const Access& access, Touch now, bool writes, Touch earlier,
                   bool earlier_writes) {
  const auto who = [&](Touch touch) {
    return thread_text(warp, touch.thread, warp.grid->kernel.code[touch.pc]);
  };
  const std::string part = "a part of " + access.described();
  if (earlier.clock == kUnderWay) {
    return race_at(
        warp, access, now,
        text(writes ? "it wrote " : "it read ", part, " before the asynchronous copy to it by ",
             who(earlier), " was waited for"));
  }
  return race_at(warp, access, writes ? now : earlier,
                 text("it wrote ", part, " which ", who(writes ? earlier : now),
                      writes && earlier_writes ? " wrote" : " read", " with no barrier between"));
}

Fault race_of_lanes(const Warp& warp, const Instruction& at, const Access& access, int lane) {
  return fault_at(warp, at, lane, FaultKind::race,
                  text("it wrote a part of ", access.described(),
                       " as another lane of its warp wrote another value there"),
                  access.name());
}

}  // namespace kernfuzz::emulator
