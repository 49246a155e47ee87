// Where a GPU has no atomic for a small type, as sm_80 has none for BF16, compilers load the
// aligned word around the element and loop on a compare-and-swap that keeps the word's other bytes.
// At the end of an array that word reaches outside it, and does no harm.
#include <set>
#include <utility>

#include "emulator/program/draft.hpp"

namespace kernfuzz::emulator {

void mark_loads_for_swaps(std::vector<BasicBlock>& blocks) {
  std::set<Value> compared;  // by a swap, perhaps after being copied
  for (const BasicBlock& block : blocks) {
    for (const Step& step : block.steps) {
      if (step.instruction.mode.swaps_word) compared.insert(step.sources[1]);
    }
  }
  for (size_t known = 0; std::exchange(known, compared.size()) != compared.size();) {
    for (BasicBlock& block : blocks) {
      for (Step& step : block.steps) {
        if (step.destinations.size() != 1 || !compared.contains(step.destinations[0])) continue;
        if (step.fusible == Fusible::copy) compared.insert(step.sources[0]);
        Mode& mode = step.instruction.mode;
        if (!step.instruction.accesses_memory || step.sources.size() != 1 ||
            mode.type.width() != 32)
          continue;
        mode.swaps_word = true;
        // The swap fails if this load was stale, so it does not race with other threads' swaps.
        mode.strong = mode.strong || mode.space != Space::global;
      }
    }
  }
}

}  // namespace kernfuzz::emulator
