// Sorts the races of a launch into those that matter and those that are harmless.
#pragma once

#include <functional>

#include "emulator/machine/global_history.hpp"
#include "emulator/machine/warp.hpp"

namespace kernfuzz::emulator {

/// Runs a cluster to its end, with any that it waits for, and returns the number of the next.
using RunBlocks = std::function<uint64_t(Grid&, uint64_t first)>;

/// Runs all the grid's blocks, and adds their races to the call's.
void run_and_judge_races(Grid& grid, GlobalHistory& history, const RunBlocks& run_blocks);

}  // namespace kernfuzz::emulator
