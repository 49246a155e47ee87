// What the blocks of a cluster share: its barrier, and each other's shared memory.
#pragma once

#include "emulator/machine/warp.hpp"

namespace kernfuzz::emulator {

/// A warp arrives as a whole, and one that has exited is not waited for.
void arrive_at_cluster(Warp& warp, const Instruction& at);
void wait_for_cluster(Warp& warp, const Instruction& at);

/// Notes an access to another block's shared memory. Throws Stop if that block has exited.
void visit_block(const Warp& warp, Block& block, Touch visit);
/// Call it after `leave_block`. Throws Stop if the block exits, and nothing has made it wait for
/// a visit.
void leave_cluster(Warp& warp);

}  // namespace kernfuzz::emulator
