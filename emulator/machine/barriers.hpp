// A block's sixteen barriers. A warp arrives as a whole, and one that has exited is not waited for.
#pragma once

#include "emulator/machine/warp.hpp"

namespace kernfuzz::emulator {

/// `threads` is 0 for the whole block. `votes` are the lanes whose predicate holds.
void arrive(Warp& warp, const Instruction& instruction, uint32_t number, uint32_t threads,
            bool waits, Mask votes);
/// Call it when the warp's last lane has exited.
void leave_block(Warp& warp);

}  // namespace kernfuzz::emulator
