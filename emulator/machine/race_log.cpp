#include "emulator/machine/race_log.hpp"

#include <algorithm>

#include "emulator/machine/faults.hpp"
#include "emulator/text.hpp"

namespace kernfuzz::emulator {
namespace {

constexpr size_t kMostLogBytes = size_t{1} << 28U;
constexpr size_t kBytesPerLoggedWord = 128;  // about, with its share of the map

const char* operation_text(const Instruction& at, bool writes) {
  if (writes) return "the asynchronous copy to it";
  return at.accesses_memory ? "the asynchronous copy from it" : "the wgmma that reads it";
}

}  // namespace

bool RaceLog::is_complete() const {
  const size_t clock_bytes = viewpoints.empty() ? 0 : std::span(viewpoints[0].clocks).size_bytes();
  return words.size() * kBytesPerLoggedWord +
             viewpoints.size() * (sizeof(Viewpoint) + clock_bytes) +
             writes * sizeof(RacingWrites::Write) <
         kMostLogBytes;
}

void RaceLog::add(const Warp& warp, const Instruction& at, const Access& access, Mask lanes,
                  bool is_write) {
  if (!is_complete()) return;
  raced_in_any_block.resize(warp.block->history.word_count());
  if (is_write) viewpoints.push_back({warp.clocks, warp.id, warp.group, warp.grid});
  const auto add_touch = [&](uint64_t word, Touch touch) {
    raced_in_any_block[word] = true;
    std::vector<RacingWrites>& writers = words[word_key(access.block(), word)];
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
// first. A thread's own access to the memory of a copy or a wgmma that is under way is put at that
// access, which did not wait.
Fault race_between(const Warp& warp, const Access& access, Touch now, bool writes, Touch earlier,
                   bool earlier_writes) {
  const std::string part = "a part of " + access.described();
  const auto race = [&](Touch blamed, Touch rival, const char* before, const std::string& after) {
    const bool reads = blamed.pc == now.pc && blamed.thread == now.thread && !writes;
    return fault_of(warp, blamed, FaultKind::race,
                    text(reads ? "it read " : "it wrote ", part, before,
                         thread_text(maker_of(warp, blamed), rival), after),
                    access.name());
  };
  const auto before_wait = [&](Touch blamed, Touch rival, bool rival_writes) {
    const char* operation = operation_text(warp.grid->kernel.code[rival.pc], rival_writes);
    return race(blamed, rival, text(" before ", operation, " by ").c_str(), " was waited for");
  };
  if (earlier.clock > kLastClock && now.clock > kLastClock && !writes)
    return race(earlier, now, " which ", " read before that asynchronous copy was waited for");
  if (earlier.clock > kLastClock) return before_wait(now, earlier, earlier_writes);
  if (!writes && is_ordered(warp, earlier))
    return race(earlier, now, " which ",
                " read through the async proxy, with no fence.proxy.async between");
  return race(writes ? now : earlier, writes ? earlier : now, " which ",
              text(writes && earlier_writes ? " wrote" : " read", " with no barrier between"));
}

Fault race_of_lanes(const Warp& warp, const Instruction& at, const Access& access, int lane) {
  return fault_at(warp, at, lane, FaultKind::race,
                  text("it wrote a part of ", access.described(),
                       " as another lane of its warp wrote another value there"),
                  access.name());
}

}  // namespace kernfuzz::emulator
