// Finds races in shared memory, by vector clocks over the warps of a cluster.
//
// Lanes of one warp race only while they have diverged. Code that counts on a converged warp
// without __syncwarp works on every GPU so far, and is not reported.
#pragma once

#include "emulator/machine/access.hpp"

namespace kernfuzz::emulator {

/// Each records the access, and adds any race to the grid's log. The kernel runs on.
void check_shared_read(Warp& warp, const Instruction& at, const Access& access);
/// `changing` has the lanes whose write changes a byte. The others cannot change what anyone reads.
/// An asynchronous write stays under way until `finish_copies`.
void check_shared_write(Warp& warp, const Instruction& at, const Access& access, Mask changing,
                        bool asynchronous);
/// Another lane wrote another value to `count` bytes from byte `first` of this lane's access.
void report_clashing_lanes(const Warp& warp, const Instruction& at, const Access& access, int lane,
                           uint32_t first, uint32_t count);

/// Ends each lane's asynchronous copies, but for its `latest` committed groups. With no `latest`,
/// those that are not committed end too.
void finish_copies(Warp& warp, Mask lanes, std::optional<uint32_t> latest);

/// The warp has seen that one of `Operations` has ended. 0 is none.
void note_wait(Warp& warp, uint32_t operation);
/// wgmma and bulk copies that follow may read all that this warp knows to have been written.
void fence_async_proxy(Warp& warp);

/// What this warp has done so far comes before whatever follows an `acquire` in its cluster.
void release(Warp& warp);
void acquire(Warp& warp);
/// A strong read, which acquires, and by which the warp may be waiting for another.
void poll(Warp& warp, const Access& access);

}  // namespace kernfuzz::emulator
