// The groups of wgmmas that a warpgroup has in flight. Their results are written at once, and a
// read of one before its wait is reported.
//
// CUTLASS lets one thread of a warpgroup release a tile after its own wait. So a wait covers the
// work of all four warps, and here they meet at each commit.
#pragma once

#include "emulator/machine/warp.hpp"

namespace kernfuzz::emulator {

/// The number that the reads of the warp's next wgmma have, as one of `Operations`.
uint32_t product_operation(Warp& warp);
/// After a wgmma has written its results.
void await_results(Warp& warp, const Instruction& at);
void commit_products(Warp& warp, const Instruction& at);
/// For all committed groups but the `latest`.
void wait_for_products(Warp& warp, uint32_t latest);

/// Before each instruction, while `awaits_products` is set. Throws Stop.
void check_awaited_results(Warp& warp, const Instruction& at, Mask active);

}  // namespace kernfuzz::emulator
