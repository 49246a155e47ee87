// mbarrier, as sm_80 has it, and cp.async.mbarrier.arrive. cuda::barrier is made of these.
#include <cstring>

#include "emulator/instructions/lanewise.hpp"
#include "emulator/machine/faults.hpp"
#include "emulator/machine/races.hpp"
#include "emulator/machine/racy_values.hpp"

namespace kernfuzz::emulator {
namespace {

/// The eight bytes of shared memory, whose layout is opaque to a kernel, and an arrival's token.
struct Mbarrier {
  uint64_t pending : 24;
  uint64_t expected : 24;
  uint64_t phase : 16;
};

template <typename Visit>
void for_each_mbarrier(Warp& warp, const Instruction& at, Mask active, bool sets_up, Visit visit) {
  for (Access access(warp, at, active, Verb::update, sizeof(Mbarrier)); access.next();) {
    if (sets_up) access.mark_written(0, sizeof(Mbarrier), {});
    const Taint taint = access.taint_read(0, sizeof(Mbarrier));
    if (RacyValues* racy = warp.grid->racy; racy != nullptr) {
      racy->reach(warp, at, taint | taint_in(warp, at, at.s(1), active), "an mbarrier");
    } else if (taint.lanes != 0) {
      stop_at(warp, at, first_lane(taint.lanes), FaultKind::trap,
              "it used an mbarrier before its init");
    }
    for_each_lane(access.lanes(), [&](int lane) {
      Mbarrier barrier{};
      std::memcpy(&barrier, access.data(lane), sizeof(barrier));
      visit(barrier, lane);
      std::memcpy(access.data(lane), &barrier, sizeof(barrier));
    });
  }
}

void set_up_mbarrier(Warp& warp, const Instruction& at, Mask active) {
  const Lanes<uint32_t>& counts = lanes_of(warp, at.s(1));
  for_each_mbarrier(warp, at, active, true, [&](Mbarrier& barrier, int lane) {
    barrier = {counts[lane], counts[lane], 0};
  });
}

// `op` is 1 for arrive_drop.
void arrive_at_mbarrier(Warp& warp, const Instruction& at, Mask active) {
  const Lanes<uint32_t>& counts = lanes_of(warp, at.s(1));
  Lanes<uint64_t> tokens{};
  for_each_mbarrier(warp, at, active, false, [&](Mbarrier& barrier, int lane) {
    tokens[lane] = std::bit_cast<uint64_t>(barrier);
    if (at.mode.op == 1) barrier.expected -= counts[lane];
    barrier.pending -= counts[lane];
    if (barrier.pending != 0 || counts[lane] == 0) return;
    barrier.pending = barrier.expected;
    ++barrier.phase;
  });
  release(warp);
  write_lanes(warp, at.d(), tokens, active);
  set_taint(warp, at.d(), {}, active);
}

// Other warps see the copies only once they have waited for the barrier.
void arrive_after_copies(Warp& warp, const Instruction& at, Mask active) {
  finish_copies(warp, active, std::nullopt);
  arrive_at_mbarrier(warp, at, active);
}

// `op` is 1 if it is given a parity, and not a token.
void test_mbarrier(Warp& warp, const Instruction& at, Mask active) {
  const Lanes<uint64_t>& given = lanes_of<uint64_t>(warp, at.s(1));
  Mask complete = 0;
  for_each_mbarrier(warp, at, active, false, [&](const Mbarrier& barrier, int lane) {
    const uint64_t phase =
        at.mode.op == 1 ? given[lane] : std::bit_cast<Mbarrier>(given[lane]).phase;
    if (((phase ^ barrier.phase) & 1U) != 0) complete |= kLaneBits[lane];
  });
  if (complete != 0) acquire(warp);
  if (complete != active) ++warp.polls;
  write_predicate(warp, at.d(), complete, active);
  set_taint(warp, at.d(), {}, active);
}

uint32_t pending_count(uint64_t token) { return std::bit_cast<Mbarrier>(token).pending; }

}  // namespace

void decode_mbarrier(Decoder& d) {
  d.take_strength();
  d.take_hints();
  d.require_one({"b64"});
  const Space space = d.take_space();
  if (d.is("cp")) {
    d.require_one({"arrive"});
    d.emit_access(arrive_after_copies, {d.temporary(kB64)}, d.address(0, space),
                  {d.constant(kB32, d.take("noinc") ? 1 : 0)}, {});
  } else if (d.take("init")) {
    d.emit_access(set_up_mbarrier, {}, d.address(0, space), {d.source(1, kB32)}, {});
  } else if (d.take("inval")) {
    d.emit_access(set_up_mbarrier, {}, d.address(0, space), {d.constant(kB32, 0)}, {});
  } else if (d.take("test_wait")) {
    d.emit_access(test_mbarrier, {d.destination(0, kPred)}, d.address(1, space),
                  {d.source(2, kB64)}, {d.take("parity")});
  } else if (d.take("pending_count")) {
    d.emit(lanewise<pending_count>, {d.destination(0, kB32)}, {d.source(1, kB64)});
  } else {
    d.take("noComplete");
    d.emit_access(arrive_at_mbarrier, {d.destination(0, kB64)}, d.address(1, space),
                  {d.size() > 2 ? d.source(2, kB32) : d.constant(kB32, 1)},
                  {d.require_one({"arrive", "arrive_drop"})});
  }
}

}  // namespace kernfuzz::emulator
