#pragma once

#include "emulator/machine/global_history.hpp"
#include "emulator/machine/warp.hpp"

namespace kernfuzz::emulator {

/// What one launch leaves for the next to reuse.
struct LaunchMemory {
  std::vector<std::unique_ptr<Cluster>> clusters;
  GlobalHistory history;
};

/// Why that GPU would refuse this launch; empty if it would not. Whether a cooperative grid fits is
/// for the runtime to check, since that has an error code of its own.
std::string why_invalid(const DeviceModel& model, const Kernel& kernel, const Launch& launch);

/// Runs the clusters in order, each to its end. One that waits for another lets more start, up to
/// as many as the device holds. Throws Stop and
/// Unsupported.
void run_grid(Grid& grid, LaunchMemory& memory);

}  // namespace kernfuzz::emulator
