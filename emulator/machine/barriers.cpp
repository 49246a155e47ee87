#include "emulator/machine/barriers.hpp"

#include <algorithm>
#include <utility>

#include "emulator/machine/faults.hpp"
#include "emulator/machine/races.hpp"
#include "emulator/text.hpp"

namespace kernfuzz::emulator {
namespace {

void settle_shared_accesses(Block& block, uint32_t warps) {
  block.history.settle();
  for (const Warp& warp : std::span(block.warps).first(warps)) {
    for (const AsyncCopies& copies : warp.copies) block.history.keep_unsettled(copies.places);
  }
}

// A warp may count twice, by arriving and then waiting, so a count can exceed the warps that are
// left.
void open_if_complete(Block& block, Barrier& barrier) {
  const bool has_count = barrier.expected != 0 && barrier.arrived >= barrier.expected;
  if (!has_count && std::cmp_less(std::popcount(barrier.waiting), block.warps_alive)) return;
  if (!has_count) join(barrier.clocks, block.exited);
  const uint32_t warps = block.warps[0].grid->warps_per_block;
  if (!has_count || std::cmp_equal(std::popcount(barrier.waiting), warps))
    settle_shared_accesses(block, warps);
  for_each_lane(barrier.waiting, [&](int index) {
    Warp& warp = block.warps[index];
    join(warp.clocks, barrier.clocks);
    warp.barrier = nullptr;
    warp.votes = barrier.votes;
    warp.voters = barrier.voters;
  });
  barrier.reset();
}

// Warps may meet at different instructions, as specialised ones do, and may exit while others wait.
// Both together mean that some have skipped a barrier, and the rest have been one behind since.
void check_counts_of_barriers(const Block& block, const Grid& grid) {
  const Barrier& barrier = block.barriers[0];
  if (block.mismatched[0] == nullptr || block.warps_alive == grid.warps_per_block ||
      barrier.waiting == 0 || barrier.expected != 0)
    return;
  const Warp& warp = block.warps[first_lane(barrier.waiting)];
  const std::string other = line_text(grid.kernel, *block.mismatched[1]);
  stop_at(warp, *block.mismatched[0], first_lane(warp.alive), FaultKind::barrier_divergence,
          text("only some warps came to this barrier, and the others took the one",
               other.empty() ? " after it" : " at ", other, " for it"));
}

}  // namespace

void arrive(Warp& warp, const Instruction& instruction, uint32_t number, uint32_t threads,
            bool waits, Mask votes) {
  const Instruction& at = warp.meeting != nullptr ? *warp.meeting : instruction;
  if (number >= kBarriers || threads % kWarpSize != 0) {
    stop_at(warp, at, first_lane(warp.alive), FaultKind::trap,
            text("it asked for barrier ", number, " with ", threads, " threads; there are ",
                 kBarriers, " barriers, each for whole warps"));
  }
  Block& block = *warp.block;
  Barrier& barrier = block.barriers[number];
  if (barrier.first == nullptr) barrier.first = &at;
  if (number == 0 && threads == 0 && barrier.first->site != at.site &&
      block.mismatched[0] == nullptr)
    block.mismatched = {std::min(barrier.first, &at), std::max(barrier.first, &at)};
  ++barrier.arrived;
  barrier.expected = threads / kWarpSize;
  barrier.votes += std::popcount(votes);
  barrier.voters += std::popcount(warp.alive);
  join(barrier.clocks, warp.clocks);
  warp.last_arrival = warp.clock();
  warp.tick();
  if (waits) {
    barrier.waiting |= kLaneBits[warp.index];
    warp.barrier = &at;
  }
  check_counts_of_barriers(block, *warp.grid);
  open_if_complete(block, barrier);
}

void leave_block(Warp& warp) {
  Block& block = *warp.block;
  join(block.exited, warp.clocks);
  if (--block.warps_alive == 0) return;
  check_counts_of_barriers(block, *warp.grid);
  for (Barrier& barrier : block.barriers) open_if_complete(block, barrier);
}

}  // namespace kernfuzz::emulator
