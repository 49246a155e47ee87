#include "emulator/machine/deadlocks.hpp"

#include "emulator/machine/faults.hpp"
#include "emulator/machine/mbarriers.hpp"
#include "emulator/text.hpp"

namespace kernfuzz::emulator {
namespace {

bool waits_for_mbarrier(const Warp& warp) {
  return warp.barrier == nullptr && warp.failed_waits > 0;
}

Touch wait_of(const Warp& warp) {
  if (waits_for_mbarrier(warp)) return warp.failed_wait;
  Touch wait{0, warp.id * kWarpSize + first_lane(warp.alive)};
  if (warp.barrier != nullptr) wait.pc = warp.pc_of(*warp.barrier);
  return wait;
}

// Lower is likelier to be the cause, and not a warp that waits for the cause.
int suspicion_of(const Warp* warp) {
  if (!waits_for_mbarrier(*warp)) return warp->barrier != nullptr ? 3 : 4;
  if (warp->mbarrier->pending != 0) return 2;
  return warp->mbarrier->copied_bytes != 0 ? 0 : 1;
}

std::string wait_text(const Warp& warp) {
  if (!waits_for_mbarrier(warp)) return "it waits at a barrier that too few threads come to";
  const Mbarrier& barrier = *warp.mbarrier;
  return text("it waits for phase ", barrier.completed, " of an mbarrier, which lacks ",
              barrier.pending, " of its ", counted(barrier.expected, "arrival"));
}

}  // namespace

void stop_for_deadlock(const Cluster& cluster, const Grid& grid) {
  std::vector<const Warp*> warps;
  for (const Block& block : std::span(cluster.blocks).first(grid.blocks_per_cluster)) {
    for (const Warp& warp : std::span(block.warps).first(grid.warps_per_block)) {
      if (warp.alive != 0) warps.push_back(&warp);
    }
  }
  std::ranges::stable_sort(warps, {}, [](const Warp* warp) {
    return std::pair(suspicion_of(warp), uint32_t{wait_of(*warp).pc});
  });
  const Warp& first = *warps.front();
  if (waits_for_mbarrier(first) && first.mbarrier->pending == 0) {
    stop_at_wrong_byte_count(
        first, *first.mbarrier,
        text(", so ", thread_text(first, first.failed_wait), " waits forever"));
  }
  std::string message = wait_text(first);
  const auto other = std::ranges::find_if(
      warps, [&](const Warp* warp) { return wait_of(*warp).pc != wait_of(first).pc; });
  if (other != warps.end())
    message += text(", while ", thread_text(first, wait_of(**other)), " waits at another");
  throw Stop{fault_of(first, wait_of(first), FaultKind::barrier_divergence, message)};
}

}  // namespace kernfuzz::emulator
