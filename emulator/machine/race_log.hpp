// What a run of blocks has to remember of its races, so that a second run can follow their values.
#pragma once

#include <unordered_map>

#include "emulator/machine/access.hpp"

namespace kernfuzz::emulator {

/// What a warp knew when it made an access. The members are those of `Warp`.
struct Viewpoint {
  Clocks clocks;
  uint32_t id;
  Mask group;
  const Grid* grid;
};

/// Whether `earlier` happens before what a Warp or Viewpoint does, in every schedule.
template <typename Observer>
bool is_ordered(const Observer& warp, Touch earlier) {
  const uint32_t known = warp.clocks[warp_of(earlier)];
  if (earlier.clock < known) return true;
  if (earlier.clock > known)
    return is_of_operation(earlier) && warp.grid->operations->has_ended(earlier.clock, warp.clocks);
  return warp_of(earlier) != warp.id || has_lane(warp.group, earlier.thread % kWarpSize) ||
         known == kLastClock;
}

template <typename Observer>
bool clashes(const Observer& warp, Touch earlier, Touch now) {
  return (earlier.bytes & now.bytes) != 0 && !is_ordered(warp, earlier) &&
         (earlier.strong & now.strong) == 0;
}

/// Whether wgmma or a bulk copy reads what a thread wrote, with no proxy fence between. After
/// cp.async, Triton has none, and a GPU needs none.
inline bool lacks_proxy_fence(const Warp& warp, Touch write, Touch read) {
  const Grid& grid = *warp.grid;
  return is_of_operation(read) && (write.bytes & read.bytes) != 0 && write.clock <= kLastClock &&
         warp.clocks[grid.warps_per_cluster() + warp_of(write)] < write.clock &&
         !grid.kernel.code[write.pc].mode.is_cp_async;
}

inline bool clashes_with_read(const Warp& warp, Touch write, Touch read) {
  return clashes(warp, write, read) || lacks_proxy_fence(warp, write, read);
}

inline bool is_own_copy(const Warp& warp, Touch write) {
  return write.clock == kUnderWay && warp_of(write) == warp.id;
}

/// Whether an atomic would hide its own warp's plain write from the atomics of other warps.
inline bool would_hide(const Warp& warp, Touch write, Touch now) {
  return now.strong != 0 && write.strong == 0 && write.bytes != 0 && warp_of(write) == warp.id &&
         write.clock > warp.last_arrival;
}

/// Calls `visit(word, touch)` for each word of the block's shared memory that `lane` reaches, in
/// `count` bytes from byte `first` of its access.
template <typename Visit>
void for_each_touch(const Warp& warp, const Instruction& at, const Access& access, int lane,
                    uint32_t first, uint32_t count, Visit visit) {
  const uint64_t position = access.position(lane) + first;
  const uint32_t bytes = (1U << std::min(count, kWordBytes)) - 1;
  const Touch touch{bytes << position % kWordBytes, warp.id * kWarpSize + access.thread_lane(lane),
                    at.mode.strong, warp.pc_of(at), access.clock()};
  for (uint32_t i = 0; i < count; i += kWordBytes) visit((position + i) / kWordBytes, touch);
}

/// One thread's racing writes to the same bytes, in order.
struct RacingWrites {
  struct Write {
    uint64_t time;  ///< The count of shared accesses.
    uint32_t pc;
    uint32_t viewpoint;  ///< In `RaceLog::viewpoints`.
  };

  Touch touch;  ///< Of the first.
  std::vector<Write> writes;
};

struct RaceLog {
  std::map<size_t, Fault> first_races;  ///< By the number of the shared variable.
  /// Has each word that raced, by `word_key`.
  std::unordered_map<uint64_t, std::vector<RacingWrites>> words;
  std::vector<bool> raced_in_any_block;  ///< By word. It saves most searches of `words`.
  std::vector<Viewpoint> viewpoints;
  size_t writes = 0;

  bool is_complete() const;
  /// Notes the words that these lanes reach, and their write if it is one.
  void add(const Warp& warp, const Instruction& at, const Access& access, Mask lanes,
           bool is_write);
  /// Null if the word had no race.
  const std::vector<RacingWrites>* find(const Block& block, uint64_t word) const;
};

inline uint64_t word_key(const Block& block, uint64_t word) {
  return block.number * kVariableSpacing + word;
}

/// The race of an access `now`, which is a write or a read, with an `earlier` one.
Fault race_between(const Warp& warp, const Access& access, Touch now, bool writes, Touch earlier,
                   bool earlier_writes);
/// The race of lanes that write different values to one place, in one instruction.
Fault race_of_lanes(const Warp& warp, const Instruction& at, const Access& access, int lane);

}  // namespace kernfuzz::emulator
