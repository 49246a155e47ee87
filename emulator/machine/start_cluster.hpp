#pragma once

#include "emulator/machine/warp.hpp"

namespace kernfuzz::emulator {

/// Makes it cluster `number` of the grid, about to run its first instruction. It reuses the memory
/// that it has.
void start_cluster(Cluster& cluster, Grid& grid, uint64_t number);

}  // namespace kernfuzz::emulator
