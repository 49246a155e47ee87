#include "emulator/machine/racy_uses.hpp"

#include <climits>

#include "emulator/machine/racy_values.hpp"

namespace kernfuzz::emulator {
namespace {

Taint taint_of(const Warp& warp, Slot slot, Mask lanes) {
  return {warp.taint[slot].lanes & lanes, warp.taint[slot].origin};
}

// The lanes in which this source alone decides the result, as 0 does that of an `and`.
Mask deciding_lanes(const Warp& warp, const Instruction& at, Slot slot) {
  const bool by_ones = at.masking == Masking::by_ones;
  const Width width = warp.grid->kernel.widths[slot];
  Mask lanes = 0;
  if (width == Width::predicate) {
    lanes = by_ones ? predicate_of(warp, slot) : ~predicate_of(warp, slot);
  } else {
    const uint64_t all = UINT64_MAX >> (64U - at.mode.type.width());
    for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
      const uint64_t bits =
          width == Width::wide ? lanes_of<uint64_t>(warp, slot)[lane] : lanes_of(warp, slot)[lane];
      if ((bits & all) == (by_ones ? all : 0)) lanes |= kLaneBits[lane];
    }
  }
  return lanes & ~warp.taint[slot].lanes;
}

}  // namespace

TaintChange check_racy_uses(Warp& warp, const Instruction& at, Mask active) {
  if (warp.tainted_registers == 0) return {};
  RacyValues& racy = *warp.grid->racy;
  const bool gathers = at.flow == Flow::gather || at.flow == Flow::gather_here;
  for (int i = 0; i < at.sources; ++i) {
    const bool is_member_mask = gathers && i == at.sources - 1;
    if (!is_member_mask && (i >= CHAR_BIT || !has_lane(at.steering, i))) continue;
    racy.reach(warp, at, taint_of(warp, at.s(i), active),
               at.accesses_memory ? "an address" : "an operand that synchronises or selects lanes");
  }
  TaintChange change;
  if (at.masking != Masking::none)
    change.masked =
        active & (deciding_lanes(warp, at, at.s(0)) | deciding_lanes(warp, at, at.s(1)));
  if (at.guard == kNoGuard) return change;
  const Taint guard = taint_of(warp, at.guard, warp.group);
  if (at.flow == Flow::next && at.destinations != 0 && !at.accesses_memory) {
    change.guard = guard;
  } else {
    racy.reach(warp, at, guard, at.accesses_memory ? "the condition of an access" : "a branch");
  }
  return change;
}

void change_taint(Warp& warp, const Instruction& at, TaintChange change) {
  if ((change.masked | change.guard.lanes) == 0) return;
  for (int i = 0; i < at.destinations; ++i)
    set_taint(warp, at.d(i), change.guard, change.masked | change.guard.lanes);
}

}  // namespace kernfuzz::emulator
