#pragma once

#include "emulator/machine/warp.hpp"

namespace kernfuzz::emulator {

/// Whether an out-of-bounds address comes from a pointer to the host's own memory among the
/// launch's arguments. One that a wrong index has merely sent into the host's memory does not.
bool is_from_host_pointer(const Grid& grid, uint64_t address);

}  // namespace kernfuzz::emulator
