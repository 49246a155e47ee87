#include "emulator/machine/pace.hpp"

#include <algorithm>

#include "emulator/text.hpp"

namespace kernfuzz::emulator {
namespace {

constexpr uint64_t kInstructionsBetweenChecks = 1U << 21U;
constexpr uint64_t kInstructionsPerLaunch = 1000;  // about as long as setting one up takes
constexpr uint64_t kBudgetsPerCall = 100;

uint64_t next_check_of(const Grid& grid) {
  const uint64_t checks = grid.counts.warp_instructions / kInstructionsBetweenChecks;
  return std::min(grid.deadline, (checks + 1) * kInstructionsBetweenChecks);
}

}  // namespace

void extend_deadline(Grid& grid) {
  const uint64_t now = grid.counts.warp_instructions;
  grid.deadline = now + std::min(grid.options.warp_budget, UINT64_MAX - now);
}

void start_pace(Grid& grid) {
  extend_deadline(grid);
  grid.next_check = next_check_of(grid);
  if (grid.counts.launches % (kInstructionsBetweenChecks / kInstructionsPerLaunch) == 0)
    keep_alive(grid);
}

void keep_alive(Grid& grid) {
  const Counts& counts = grid.counts;
  const uint64_t work = counts.warp_instructions + counts.launches * kInstructionsPerLaunch;
  // A short budget is for telling hangs quickly, and does not make a large call too large.
  if (grid.options.limits_call &&
      work / kBudgetsPerCall > std::max(grid.options.warp_budget, Options().warp_budget)) {
    throw Unsupported(text("the time for a call that is still going after ", counts.launches,
                           " launches and ", counts.warp_instructions, " warp instructions, in ",
                           grid.kernel.name, " with the grid ", grid.launch.grid));
  }
  if (grid.options.heartbeat != nullptr) grid.options.heartbeat();
  grid.next_check = next_check_of(grid);
}

}  // namespace kernfuzz::emulator
