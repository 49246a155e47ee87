#include "emulator/machine/start_cluster.hpp"

#include <cstring>
#include <utility>

#include "emulator/machine/race_log.hpp"

namespace kernfuzz::emulator {
namespace {

void start_registers(Warp& warp, const Kernel& kernel, uint16_t poison) {
  if (warp.cells.size() < kernel.widths.size()) warp.cells.resize(kernel.widths.size());
  if (std::exchange(warp.constants_of, kernel.serial) != kernel.serial)
    std::ranges::copy(kernel.constants, warp.cells.begin());
  if (warp.tainted_registers != 0) std::fill(warp.taint.begin(), warp.taint.end(), Taint{});
  if (warp.taint.size() < kernel.widths.size()) warp.taint.resize(kernel.widths.size());
  warp.tainted_registers = 0;
  for (const Slot slot : kernel.unset) {
    fill_with_poison(reinterpret_cast<std::byte*>(warp.cell_to_write(slot)),
                     sizeof(Cell) * (kernel.widths[slot] == Width::wide ? 2 : 1), poison);
    if (warp.grid->racy == nullptr) set_taint(warp, slot, {kAllLanes, kNeverWritten}, kAllLanes);
  }
}

void start_memory(std::vector<std::byte>& memory, std::vector<Origin>& shadow, size_t bytes,
                  const Grid& grid) {
  memory.resize(bytes);
  fill_with_poison(memory.data(), bytes, grid.options.poison);
  shadow.assign(bytes, grid.racy == nullptr ? kNeverWritten : 0);
}

void index_threads(Warp& warp, const Dim3& sizes) {
  if (std::exchange(warp.indexed_for, sizes) == sizes) return;
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    const Dim3 index = index_among(sizes, warp.index * kWarpSize + lane);
    for (size_t axis = 0; axis < index.size(); ++axis)
      warp.thread_indices[axis][lane] = index[axis];
  }
}

void start_warp(Warp& warp, Block& block, Grid& grid, uint32_t index) {
  const uint32_t threads = std::min(grid.threads_per_block - index * kWarpSize, kWarpSize);
  warp.alive = kAllLanes >> (kWarpSize - threads);
  warp.index = index;
  warp.id = block.rank * grid.warps_per_block + index;
  index_threads(warp, grid.launch.block);
  warp.block = &block;
  warp.grid = &grid;
  warp.groups.assign(1, {0, warp.alive});
  warp.polls = warp.spun = warp.last_arrival = warp.failed_waits = 0;
  warp.cluster_arrivals = warp.cluster_waits = 0;
  warp.polled_global = warp.yields = warp.awaits_products = false;
  warp.barrier = warp.meeting = nullptr;
  warp.clocks.assign(size_t{grid.warps_per_cluster()} * (grid.kernel.uses_async_proxy ? 2 : 1), 0);
  warp.tick();
  warp.copies.clear();
  warp.committed = {};
  if (grid.kernel.uses_async_proxy) {
    warp.bulk_groups.clear();
    warp.bulk_committed = {};
    warp.products = {};
  }
  start_registers(warp, grid.kernel, grid.options.poison);
  start_memory(warp.local, warp.local_shadow, size_t{kWarpSize} * grid.kernel.local_bytes, grid);
}

void start_block(Block& block, Grid& grid) {
  if (block.warps.size() < grid.warps_per_block) block.warps.resize(grid.warps_per_block);
  for (uint32_t i = 0; i < grid.warps_per_block; ++i) start_warp(block.warps[i], block, grid, i);
  block.warps_alive = grid.warps_per_block;
  for (Barrier& barrier : block.barriers) {
    if (barrier.arrived != 0) barrier.reset();
  }
  block.mismatched = {};
  block.exited.clear();
  block.visits.clear();
  block.mbarriers.clear();
  if (grid.kernel.uses_async_proxy) block.warpgroups = {};
  const size_t bytes =
      grid.kernel.shared.empty() ? 0 : grid.kernel.static_shared_bytes + grid.launch.shared_bytes;
  start_memory(block.shared, block.shadow, aligned(bytes, kWordBytes), grid);
  if (const std::optional<uint32_t> start = grid.kernel.reserved_shared) {
    std::memset(&block.shared[*start], 0, kReservedSharedBytes);
    std::memset(&block.shadow[*start], 0, kReservedSharedBytes);
  }
  block.history.reset(bytes, grid.blocks_per_cluster > 1);
}

}  // namespace

void start_cluster(Cluster& cluster, Grid& grid, uint64_t number) {
  const Dim3 sizes = grid.launch.cluster_sizes();
  const Dim3& blocks = grid.launch.grid;
  cluster.index =
      index_among({blocks[0] / sizes[0], blocks[1] / sizes[1], blocks[2] / sizes[2]}, number);
  cluster.warps_alive = cluster.barrier.missing = grid.warps_per_cluster();
  cluster.released.clear();
  cluster.barrier.completed = 0;
  cluster.barrier.arrived.clear();
  cluster.barrier.waiting.clear();
  if (cluster.blocks.size() < grid.blocks_per_cluster)
    cluster.blocks.resize(grid.blocks_per_cluster);
  for (uint32_t rank = 0; rank < grid.blocks_per_cluster; ++rank) {
    Block& block = cluster.blocks[rank];
    block.cluster = &cluster;
    block.rank = rank;
    block.number = number * grid.blocks_per_cluster + rank;
    block.index = index_among(sizes, rank);
    for (size_t axis = 0; axis < sizes.size(); ++axis)
      block.index[axis] += cluster.index[axis] * sizes[axis];
    start_block(block, grid);
  }
}

}  // namespace kernfuzz::emulator
