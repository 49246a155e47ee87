#include "emulator/machine/mbarriers.hpp"

#include <cstring>

#include "emulator/machine/faults.hpp"
#include "emulator/machine/race_log.hpp"
#include "emulator/machine/races.hpp"
#include "emulator/text.hpp"

namespace kernfuzz::emulator {
namespace {

/// An mbarrier's bytes are opaque to a kernel. Here they only show that nothing has replaced it.
constexpr uint64_t kMbarrierMark = 0x7fd3'7fd3'7fba'7fb1;
constexpr uint32_t kMostMbarrierCount = (1U << 20U) - 1;

Mbarrier& mbarrier_at(const Warp& warp, const Instruction& at, const Access& access, int lane) {
  if (access.is_shared() && std::memcmp(access.data(lane), &kMbarrierMark, kMbarrierBytes) == 0) {
    const auto found = access.block().mbarriers.find(access.position(lane));
    if (found != access.block().mbarriers.end()) return found->second;
  }
  const bool was_one =
      access.is_shared() && access.block().mbarriers.contains(access.position(lane));
  stop_at(warp, at, access.thread_lane(lane), FaultKind::trap,
          was_one ? "it used an mbarrier that has been overwritten"
                  : "it used an mbarrier before its init");
}

}  // namespace

void MbarrierUse::init(Warp& warp, const Instruction& at, const Access& access, int lane,
                       uint32_t count) {
  if (!access.is_shared() || count > kMostMbarrierCount) {
    stop_at(warp, at, lane, FaultKind::trap,
            text("an mbarrier must be in shared memory, and count at most ", kMostMbarrierCount));
  }
  std::memcpy(access.data(lane), &kMbarrierMark, kMbarrierBytes);
  const Touch now = warp.moment(at, lane);
  access.block().mbarriers[access.position(lane)] = {
      .init = now, .expected = count, .pending = count, .expectation = now};
}

MbarrierUse::MbarrierUse(Warp& warp, const Instruction& at, const Access& access, int lane)
    : warp_(warp),
      now_(warp.moment(at, access.thread_lane(lane))),
      barrier_(mbarrier_at(warp, at, access, lane)) {
  if (is_ordered(warp, barrier_.init)) return;
  throw Stop{fault_of(warp, now_, FaultKind::race,
                      text("it used an mbarrier with no barrier since its init by ",
                           thread_text(warp, barrier_.init)),
                      access.name())};
}

void MbarrierUse::complete_if_due() {
  if (barrier_.pending != 0 || barrier_.copied_bytes != barrier_.expected_bytes) return;
  const MbarrierPhase& ended = barrier_.phase(barrier_.completed);
  MbarrierPhase& next = barrier_.phase(++barrier_.completed);
  next.clocks = ended.clocks;
  next.operation = 0;
  barrier_.pending = barrier_.expected;
  barrier_.expected_bytes = barrier_.copied_bytes = 0;
}

uint64_t MbarrierUse::arrive(uint32_t count, bool drops) {
  const uint64_t token = uint64_t{barrier_.completed} << 32U | barrier_.pending;
  if (count > barrier_.pending) {
    if (barrier_.pending == 0 && barrier_.copied_bytes > 0)
      stop_at_wrong_byte_count(warp_, barrier_);
    throw Stop{fault_of(warp_, now_, FaultKind::barrier_divergence,
                        text("it made ", counted(count, "arrival"),
                             " at an mbarrier whose phase has room for ", barrier_.pending))};
  }
  join(barrier_.phase(barrier_.completed).clocks, warp_.clocks);
  if (drops) barrier_.expected -= count;
  barrier_.pending -= count;
  if (count != 0) complete_if_due();
  return token;
}

void MbarrierUse::expect_bytes(uint32_t bytes) {
  barrier_.expected_bytes += bytes;
  barrier_.expectation = now_;
  if (bytes != 0) complete_if_due();
}

uint32_t MbarrierUse::operation() {
  uint32_t& number = barrier_.phase(barrier_.completed).operation;
  if (number == 0) number = warp_.grid->operations->start();
  return number;
}

void MbarrierUse::complete_bytes(uint32_t bytes) {
  join(barrier_.phase(barrier_.completed).clocks, warp_.clocks);
  barrier_.copied_bytes += bytes;
  complete_if_due();
}

bool MbarrierUse::knows_complete(uint32_t phase) {
  const auto& [clocks, copies] = barrier_.phase(phase);
  for (size_t i = 0; i < std::min<size_t>(clocks.size(), warp_.grid->warps_per_cluster()); ++i) {
    if (warp_.clocks[i] < clocks[i]) return false;
  }
  return copies == 0 || warp_.grid->operations->has_ended(copies, warp_.clocks);
}

void MbarrierUse::acquire_phase(uint32_t phase) {
  join(warp_.clocks, barrier_.phase(phase).clocks);
  note_wait(warp_, barrier_.phase(phase).operation);
}

bool MbarrierUse::fail() {
  warp_.mbarrier = &barrier_;
  warp_.failed_wait = now_;
  return false;
}

bool MbarrierUse::test_token(uint64_t token) {
  if (token >> 32U == barrier_.completed) return fail();
  if (barrier_.completed > 0) acquire_phase(barrier_.completed - 1);
  return true;
}

// A parity cannot tell a phase from the one that is two before it. A warp that does not know the
// phase between them to be complete could have passed at the earlier, so it learns only of that.
bool MbarrierUse::test_parity(uint32_t parity) {
  uint32_t completed = barrier_.completed;
  if (((completed ^ parity) & 1U) == 0) return fail();
  if (completed >= 2 && !knows_complete(completed - 2)) completed -= 2;
  if (completed > 0) acquire_phase(completed - 1);
  return true;
}

void stop_at_wrong_byte_count(const Warp& warp, const Mbarrier& barrier, std::string_view effect) {
  // A phase that ends too early lets tiles be read while they are copied. Those races only follow.
  if (barrier.copied_bytes > barrier.expected_bytes) warp.grid->race_log->first_races.clear();
  throw Stop{
      fault_of(warp, barrier.expectation, FaultKind::barrier_divergence,
               text("its mbarrier expects ", counted(barrier.expected_bytes, "byte"), " in phase ",
                    barrier.completed, ", and copies bring ", barrier.copied_bytes, effect))};
}

void check_byte_counts(const Warp& warp) {
  for (const auto& [position, barrier] : warp.block->mbarriers) {
    if (barrier.copied_bytes > barrier.expected_bytes) stop_at_wrong_byte_count(warp, barrier);
  }
}

}  // namespace kernfuzz::emulator
