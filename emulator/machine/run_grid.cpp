#include "emulator/machine/run_grid.hpp"

#include <algorithm>
#include <utility>

#include "emulator/machine/barriers.hpp"
#include "emulator/machine/clusters.hpp"
#include "emulator/machine/deadlocks.hpp"
#include "emulator/machine/mbarriers.hpp"
#include "emulator/machine/pace.hpp"
#include "emulator/machine/race_verdicts.hpp"
#include "emulator/machine/run_warp.hpp"
#include "emulator/machine/start_cluster.hpp"
#include "emulator/text.hpp"

namespace kernfuzz::emulator {
namespace {

constexpr size_t kPooledClusters = 4;
/// So many turns of each warp, in which none touches memory but to find an mbarrier's phase
/// incomplete, are a deadlock.
constexpr uint32_t kIdleRoundsOfDeadlock = 10'000;

uint64_t most_resident_clusters(const Grid& grid) {
  const uint64_t shared = uint64_t{grid.kernel.declared_shared_bytes()} + grid.launch.shared_bytes;
  return grid.model.multiprocessors *
         blocks_per_multiprocessor(grid.model, grid.threads_per_block, shared) /
         grid.blocks_per_cluster;
}

struct Round {
  bool ran = false;
  bool waits_for_global = false;
};

Round run_each_warp(Cluster& cluster, const Grid& grid) {
  Round round;
  for (Block& block : std::span(cluster.blocks).first(grid.blocks_per_cluster)) {
    for (Warp& warp : std::span(block.warps).first(grid.warps_per_block)) {
      if (warp.alive == 0 || warp.barrier != nullptr) continue;
      round.ran = true;
      if (!run_warp(warp) && std::exchange(warp.polled_global, false))
        round.waits_for_global = true;
      if (warp.alive != 0) continue;
      leave_block(warp);
      leave_cluster(warp);
      if (block.warps_alive == 0) check_byte_counts(warp);
    }
  }
  return round;
}

// Returns false if it may be waiting for another cluster.
bool run_cluster(Cluster& cluster, const Grid& grid) {
  const auto work = [&] {
    return grid.counts.global_accesses + grid.counts.shared_accesses - cluster.failed_waits;
  };
  for (uint32_t idle_rounds = 0; cluster.warps_alive > 0;) {
    const uint64_t earlier_work = work();
    const uint64_t earlier_waits = cluster.failed_waits;
    const Round round = run_each_warp(cluster, grid);
    if (round.waits_for_global) return false;
    idle_rounds =
        work() == earlier_work && cluster.failed_waits != earlier_waits ? idle_rounds + 1 : 0;
    if (!round.ran || idle_rounds == kIdleRoundsOfDeadlock) stop_for_deadlock(cluster, grid);
  }
  return true;
}

// Runs cluster `first` to its end, and with it those that start while any waits for another.
// Returns the number of the next.
uint64_t run_clusters(Grid& grid, std::vector<std::unique_ptr<Cluster>>& pool, uint64_t first) {
  const uint64_t count = grid.clusters();
  uint64_t started = first;
  size_t resident = 0;  // the first so many of the pool
  while (started == first || resident > 0) {
    // Doubling, so that a grid's barrier does not take a round for each block.
    const size_t wanted =
        resident == 0 ? 1 : std::min<uint64_t>(2 * resident, most_resident_clusters(grid));
    for (; resident < wanted && started < count; ++resident) {
      if (pool.size() == resident) pool.push_back(std::make_unique<Cluster>());
      start_cluster(*pool[resident], grid, started++);
    }
    size_t kept = 0;
    for (size_t i = 0; i < resident; ++i) {
      run_cluster(*pool[i], grid) ? extend_deadline(grid) : pool[kept++].swap(pool[i]);
    }
    resident = kept;
  }
  return started;
}

std::string why_invalid_cluster(const ClusterDirectives& directives, const Launch& launch) {
  if (!launch.cluster) return directives.is_explicit ? "the kernel needs a cluster size" : "";
  const Dim3& sizes = *launch.cluster;
  if (directives.required && sizes != *directives.required)
    return text("the cluster is ", sizes, ", and the kernel needs ", *directives.required);
  const uint32_t most =
      std::min(directives.most_blocks,
               launch.allows_large_clusters ? kMaxClusterBlocks : kPortableClusterBlocks);
  if (std::ranges::max(sizes) > most || volume(sizes) > most)
    return text("the cluster ", sizes, " has more than ", counted(most, "block"));
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == 0 || launch.grid[axis] % sizes[axis] != 0)
      return text("the grid ", launch.grid, " is not a whole number of clusters of ", sizes);
  }
  return "";
}

void require_room_for_cluster(const Grid& grid) {
  if (grid.blocks_per_cluster == 1) return;
  if (grid.model.capability < kHopper) {
    throw Unsupported(text("a launch with thread block clusters on ", grid.model.arch,
                           " (it needs --arch sm_90), of ", grid.kernel.name));
  }
  if (grid.warps_per_cluster() * kWarpSize > kMaxThreadsPerCluster ||
      grid.kernel.shared.size() * kVariableSpacing > kRankSpacing) {
    throw Unsupported(text("a cluster of more than ", kMaxThreadsPerCluster, " threads or ",
                           kRankSpacing / kVariableSpacing, " shared variables, in ",
                           grid.kernel.name));
  }
}

}  // namespace

std::string why_invalid(const DeviceModel& model, const Kernel& kernel, const Launch& launch) {
  const uint64_t most_threads = kernel.max_threads ? volume(*kernel.max_threads) : UINT64_MAX;
  if (std::string why = why_invalid_shape(launch.grid, launch.block, most_threads); !why.empty())
    return why;
  if (kernel.required_threads && launch.block != *kernel.required_threads)
    return text("the block is ", launch.block, ", and the kernel needs ", *kernel.required_threads);
  const uint64_t shared = uint64_t{kernel.declared_shared_bytes()} + launch.shared_bytes;
  if (shared > model.max_shared_bytes())
    return text("a block has ", shared, " bytes of shared memory; the limit is ",
                model.max_shared_bytes());
  if (launch.max_shared_bytes ? launch.shared_bytes > *launch.max_shared_bytes
                              : shared > kDefaultSharedBytes) {
    return text("a block has ", shared, " bytes of shared memory, which is more than ",
                "cudaFuncAttributeMaxDynamicSharedMemorySize allows");
  }
  return why_invalid_cluster(kernel.cluster, launch);
}

void run_grid(Grid& grid, LaunchMemory& memory) {
  std::vector<std::unique_ptr<Cluster>>& pool = memory.clusters;
  grid.threads_per_block = volume(grid.launch.block);
  grid.warps_per_block = (grid.threads_per_block + kWarpSize - 1) / kWarpSize;
  grid.blocks_per_cluster = volume(grid.launch.cluster_sizes());
  require_room_for_cluster(grid);
  start_pace(grid);
  run_and_judge_races(grid, memory.history, [&](Grid& running, uint64_t first) {
    return run_clusters(running, pool, first);
  });
  pool.resize(std::min(pool.size(), kPooledClusters));
}

}  // namespace kernfuzz::emulator
