#pragma once

#include "emulator/machine/warp.hpp"

namespace kernfuzz::emulator {

/// Why that GPU would refuse this launch; empty if it would not. Whether a cooperative grid fits is
/// for the runtime to check, since that has an error code of its own.
std::string why_invalid(const DeviceModel& model, const Kernel& kernel, const Launch& launch);

/// Runs the blocks in order, each to its end. One that waits for another lets more start, up to as
/// many as the device holds. `pool` keeps their memory between launches. Throws Stop and
/// Unsupported.
void run_grid(Grid& grid, std::vector<std::unique_ptr<Block>>& pool);

}  // namespace kernfuzz::emulator
