#include "emulator/machine/clusters.hpp"

#include "emulator/machine/faults.hpp"
#include "emulator/machine/race_log.hpp"
#include "emulator/text.hpp"

namespace kernfuzz::emulator {
namespace {

void count_arrival(Cluster& cluster) {
  ClusterBarrier& barrier = cluster.barrier;
  if (--barrier.missing > 0) return;
  barrier.missing = cluster.warps_alive;
  ++barrier.completed;
  barrier.opened = barrier.arrived;
  for (Warp* warp : barrier.waiting) {
    join(warp->clocks, barrier.opened);
    warp->barrier = nullptr;
  }
  barrier.waiting.clear();
}

// Whichever came first here, the fault is the same.
[[noreturn]] void stop_for_exit(const Warp& warp, const Block& block, Touch visit) {
  throw Stop{fault_of(warp, visit, FaultKind::race,
                      text("it used the shared memory of block ", block.index,
                           ", which does not wait for that before it exits"))};
}

}  // namespace

void arrive_at_cluster(Warp& warp, const Instruction& at) {
  Cluster& cluster = *warp.block->cluster;
  if (warp.cluster_arrivals > cluster.barrier.completed) {
    stop_at(warp, at, first_lane(warp.alive), FaultKind::barrier_divergence,
            "it arrived at the cluster's barrier twice, with no wait between");
  }
  ++warp.cluster_arrivals;
  join(cluster.barrier.arrived, warp.clocks);
  warp.last_arrival = warp.clock();
  warp.tick();
  count_arrival(cluster);
}

void wait_for_cluster(Warp& warp, const Instruction& at) {
  ClusterBarrier& barrier = warp.block->cluster->barrier;
  if (++warp.cluster_waits > warp.cluster_arrivals) {
    stop_at(warp, at, first_lane(warp.alive), FaultKind::barrier_divergence,
            "it waits at the cluster's barrier, and has not arrived there itself");
  }
  if (warp.cluster_arrivals <= barrier.completed) return join(warp.clocks, barrier.opened);
  barrier.waiting.push_back(&warp);
  warp.barrier = &at;
}

void visit_block(const Warp& warp, Block& block, Touch visit) {
  if (block.warps_alive == 0) stop_for_exit(warp, block, visit);
  const auto earlier = std::ranges::find_if(block.visits, [&](Touch other) {
    return other.pc == visit.pc && warp_of(other) == warp_of(visit) &&
           is_of_operation(other) == is_of_operation(visit);
  });
  earlier == block.visits.end() ? block.visits.push_back(visit) : void(*earlier = visit);
}

void leave_cluster(Warp& warp) {
  const Block& block = *warp.block;
  Cluster& cluster = *block.cluster;
  --cluster.warps_alive;
  if (warp.cluster_arrivals <= cluster.barrier.completed) {
    join(cluster.barrier.arrived, warp.clocks);
    count_arrival(cluster);
  }
  if (block.warps_alive > 0 || block.visits.empty()) return;
  const Viewpoint at_exit{block.exited, warp.id, 0, warp.grid};
  for (const Touch visit : block.visits) {
    if (!is_ordered(at_exit, visit)) stop_for_exit(warp, block, visit);
  }
}

}  // namespace kernfuzz::emulator
