// mbarrier and cp.async.mbarrier.arrive. cuda::barrier and the pipelines of Hopper are made of
// these.
#include "emulator/instructions/lanewise.hpp"
#include "emulator/machine/mbarriers.hpp"
#include "emulator/machine/races.hpp"
#include "emulator/machine/racy_values.hpp"

namespace kernfuzz::emulator {
namespace {

/// Until then the other lanes of a warp stay behind those that wait, as they do on a GPU.
constexpr uint32_t kWaitsBeforeOtherLanesRun = 256;

enum class Arrival : uint8_t { plain, drops, expects, drops_and_expects };

Access access_mbarriers(Warp& warp, const Instruction& at, Mask active) {
  if (RacyValues* racy = warp.grid->racy; racy != nullptr)
    racy->reach(warp, at, taint_in(warp, at, at.s(1), active), "an mbarrier");
  return {warp, at, active, Verb::update, kMbarrierBytes};
}

template <typename Visit>
void for_each_mbarrier(Warp& warp, const Instruction& at, Mask active, Visit visit) {
  for (Access access = access_mbarriers(warp, at, active); access.next();)
    for_each_lane(access.lanes(),
                  [&](int lane) { visit(MbarrierUse(warp, at, access, lane), lane); });
  warp.tick();
}

void set_up_mbarrier(Warp& warp, const Instruction& at, Mask active) {
  for (Access access = access_mbarriers(warp, at, active); access.next();) {
    access.mark_written(0, kMbarrierBytes, {});
    for_each_lane(access.lanes(), [&](int lane) {
      MbarrierUse::init(warp, at, access, lane, lanes_of(warp, at.s(1))[lane]);
    });
  }
}

// Only its address is checked. Whatever reuses its bytes ends the mbarrier.
void invalidate_mbarrier(Warp& warp, const Instruction& at, Mask active) {
  for (Access access = access_mbarriers(warp, at, active); access.next();) {
  }
}

// The second source is a count of arrivals, or of bytes if it expects some.
void arrive_at_mbarrier(Warp& warp, const Instruction& at, Mask active) {
  const auto way = static_cast<Arrival>(at.mode.op);
  const bool expects = way == Arrival::expects || way == Arrival::drops_and_expects;
  const bool drops = way == Arrival::drops || way == Arrival::drops_and_expects;
  const Lanes<uint32_t>& counts = lanes_of(warp, at.s(1));
  Lanes<uint64_t> tokens{};
  for_each_mbarrier(warp, at, active, [&](MbarrierUse barrier, int lane) {
    if (expects) barrier.expect_bytes(counts[lane]);
    tokens[lane] = barrier.arrive(expects ? 1 : counts[lane], drops);
  });
  write_lanes(warp, at.d(), tokens, active);
  set_taint(warp, at.d(), {}, active);
}

// Other warps see the copies only once they have waited for the barrier.
void arrive_after_copies(Warp& warp, const Instruction& at, Mask active) {
  finish_copies(warp, active, std::nullopt);
  arrive_at_mbarrier(warp, at, active);
}

// `op` is 0 for expect_tx, and 1 for complete_tx.
void count_mbarrier_bytes(Warp& warp, const Instruction& at, Mask active) {
  const Lanes<uint32_t>& bytes = lanes_of(warp, at.s(1));
  for_each_mbarrier(warp, at, active, [&](MbarrierUse barrier, int lane) {
    at.mode.op == 0 ? barrier.expect_bytes(bytes[lane]) : barrier.complete_bytes(bytes[lane]);
  });
}

// `op` is 1 if it is given a parity, and not a token.
void test_mbarrier(Warp& warp, const Instruction& at, Mask active) {
  const Lanes<uint64_t>& given = lanes_of<uint64_t>(warp, at.s(1));
  Mask complete = 0;
  for (Access access = access_mbarriers(warp, at, active); access.next();) {
    int tested = -1;  // mostly, all lanes ask the same
    bool passes = false;
    for_each_lane(access.lanes(), [&](int lane) {
      if (tested < 0 || access.position(lane) != access.position(tested) ||
          given[lane] != given[tested]) {
        MbarrierUse barrier(warp, at, access, lane);
        passes =
            at.mode.op == 1 ? barrier.test_parity(given[lane]) : barrier.test_token(given[lane]);
        tested = lane;
      }
      complete |= passes ? kLaneBits[lane] : 0;
    });
    if ((access.lanes() & ~complete) != 0) ++warp.block->cluster->failed_waits;
  }
  warp.failed_waits = complete == active ? 0 : warp.failed_waits + 1;
  warp.yields = complete != active;
  if (warp.failed_waits > kWaitsBeforeOtherLanesRun) warp.polls += kPollsBeforeYielding + 1;
  write_predicate(warp, at.d(), complete, active);
  set_taint(warp, at.d(), {}, active);
}

uint32_t pending_count(uint64_t token) { return static_cast<uint32_t>(token); }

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
    d.emit_access(invalidate_mbarrier, {}, d.address(0, space), {d.constant(kB32, 0)}, {});
  } else if (d.take_one({"test_wait", "try_wait"})) {
    d.emit_access(test_mbarrier, {d.destination(0, kPred)}, d.address(1, space),
                  {d.source(2, kB64)}, {d.take("parity")});
  } else if (d.take("pending_count")) {
    d.emit(lanewise<pending_count>, {d.destination(0, kB32)}, {d.source(1, kB64)});
  } else if (const std::optional<uint8_t> drops = d.take_one({"arrive", "arrive_drop"})) {
    d.take("noComplete");
    d.emit_access(arrive_at_mbarrier, {d.destination(0, kB64)}, d.address(1, space),
                  {d.size() > 2 ? d.source(2, kB32) : d.constant(kB32, 1)},
                  {static_cast<uint8_t>(*drops + (d.take("expect_tx") ? 2 : 0))});
  } else {
    d.emit_access(count_mbarrier_bytes, {}, d.address(0, space), {d.source(1, kB32)},
                  {d.require_one({"expect_tx", "complete_tx"})});
  }
}

}  // namespace kernfuzz::emulator
