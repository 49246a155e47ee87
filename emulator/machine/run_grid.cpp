#include "emulator/machine/run_grid.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "emulator/machine/barriers.hpp"
#include "emulator/machine/pace.hpp"
#include "emulator/machine/race_log.hpp"
#include "emulator/machine/race_verdicts.hpp"
#include "emulator/machine/run_warp.hpp"
#include "emulator/text.hpp"

namespace kernfuzz::emulator {
namespace {

constexpr size_t kPooledBlocks = 4;

uint64_t most_resident_blocks(const Grid& grid) {
  const uint64_t shared = uint64_t{grid.kernel.declared_shared_bytes()} + grid.launch.shared_bytes;
  return grid.model.multiprocessors *
         blocks_per_multiprocessor(grid.model, grid.threads_per_block, shared);
}

void start_registers(Warp& warp, const Kernel& kernel, uint16_t poison) {
  warp.constants = kernel.constants.size();
  if (warp.cells.size() < kernel.widths.size() - warp.constants)
    warp.cells.resize(kernel.widths.size() - warp.constants);
  warp.constant_cells = kernel.constants.data();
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
    const Dim3 index = thread_index(sizes, warp.index * kWarpSize + lane);
    for (size_t axis = 0; axis < index.size(); ++axis)
      warp.thread_indices[axis][lane] = index[axis];
  }
}

void start_warp(Warp& warp, Block& block, Grid& grid, uint32_t index) {
  const uint32_t threads = std::min(grid.threads_per_block - index * kWarpSize, kWarpSize);
  warp.alive = kAllLanes >> (kWarpSize - threads);
  warp.index = index;
  index_threads(warp, grid.launch.block);
  warp.block = &block;
  warp.grid = &grid;
  warp.groups.assign(1, {0, warp.alive});
  warp.polls = warp.spun = warp.last_arrival = 0;
  warp.polled_global = false;
  warp.barrier = warp.meeting = nullptr;
  warp.clocks = {};
  warp.tick();
  warp.copies.clear();
  warp.committed = {};
  start_registers(warp, grid.kernel, grid.options.poison);
  start_memory(warp.local, warp.local_shadow, size_t{kWarpSize} * grid.kernel.local_bytes, grid);
}

void start_block(Block& block, Grid& grid, uint64_t number) {
  const Dim3& sizes = grid.launch.grid;
  block.number = number;
  block.index = {static_cast<uint32_t>(number % sizes[0]),
                 static_cast<uint32_t>(number / sizes[0] % sizes[1]),
                 static_cast<uint32_t>(number / sizes[0] / sizes[1])};
  if (block.warps.size() < grid.warps_per_block) block.warps.resize(grid.warps_per_block);
  for (uint32_t i = 0; i < grid.warps_per_block; ++i) start_warp(block.warps[i], block, grid, i);
  block.warps_alive = grid.warps_per_block;
  for (Barrier& barrier : block.barriers) {
    if (barrier.arrived != 0) barrier = {};
  }
  block.mismatched = {};
  block.exited = block.released = {};
  const size_t bytes =
      grid.kernel.shared.empty() ? 0 : grid.kernel.static_shared_bytes + grid.launch.shared_bytes;
  start_memory(block.shared, block.shadow, aligned(bytes, kWordBytes), grid);
  if (const std::optional<uint32_t> start = grid.kernel.reserved_shared) {
    std::memset(&block.shared[*start], 0, kReservedSharedBytes);
    std::memset(&block.shadow[*start], 0, kReservedSharedBytes);
  }
  block.history.resize((bytes + 3) / 4);
  if (bytes > 0) std::memset(block.history.data(), 0, block.history.size() * sizeof(WordHistory));
}

// Returns false if it may be waiting for another block.
bool run_block(Block& block, const Grid& grid) {
  while (block.warps_alive > 0) {
    bool ran = false;
    bool waits_for_global = false;
    for (Warp& warp : std::span(block.warps).first(grid.warps_per_block)) {
      if (warp.alive == 0 || warp.barrier != nullptr) continue;
      ran = true;
      if (!run_warp(warp) && std::exchange(warp.polled_global, false)) waits_for_global = true;
      if (warp.alive == 0) leave_block(warp);
    }
    if (!ran) stop_for_deadlock(block);
    if (waits_for_global) return false;
  }
  return true;
}

// Runs block `first` to its end, and with it those that start while any waits for another. Returns
// the number of the next block.
uint64_t run_blocks(Grid& grid, std::vector<std::unique_ptr<Block>>& pool, uint64_t first) {
  const uint64_t count = volume(grid.launch.grid);
  uint64_t started = first;
  size_t resident = 0;  // the first so many of the pool
  while (started == first || resident > 0) {
    // Doubling, so that a grid's barrier does not take a round for each block.
    const size_t wanted =
        resident == 0 ? 1 : std::min<uint64_t>(2 * resident, most_resident_blocks(grid));
    for (; resident < wanted && started < count; ++resident) {
      if (pool.size() == resident) pool.push_back(std::make_unique<Block>());
      start_block(*pool[resident], grid, started++);
    }
    size_t kept = 0;
    for (size_t i = 0; i < resident; ++i) {
      run_block(*pool[i], grid) ? extend_deadline(grid) : pool[kept++].swap(pool[i]);
    }
    resident = kept;
  }
  return started;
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
  return "";
}

void run_grid(Grid& grid, std::vector<std::unique_ptr<Block>>& pool) {
  grid.threads_per_block = volume(grid.launch.block);
  grid.warps_per_block = (grid.threads_per_block + kWarpSize - 1) / kWarpSize;
  start_pace(grid);
  run_and_judge_races(
      grid, [&](Grid& running, uint64_t first) { return run_blocks(running, pool, first); });
  pool.resize(std::min(pool.size(), kPooledBlocks));
}

}  // namespace kernfuzz::emulator
