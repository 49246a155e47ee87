#pragma once

#include "emulator/machine/warp.hpp"

namespace kernfuzz::emulator {

/// Call it when every warp that is left waits, at a barrier or for an mbarrier. It names the
/// likeliest cause.
[[noreturn]] void stop_for_deadlock(const Cluster& cluster, const Grid& grid);

}  // namespace kernfuzz::emulator
