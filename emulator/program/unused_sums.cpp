// Compilers emit atom.add where red would do. Whether its result is used tells a counter that
// blocks signal through from a total that they only add to.
#include "emulator/program/draft.hpp"

namespace kernfuzz::emulator {

void drop_unused_results_of_sums(std::vector<BasicBlock>& blocks, size_t value_count) {
  std::vector<bool> is_read(value_count);
  for (const BasicBlock& block : blocks) {
    for (const Step& step : block.steps) {
      for (const Value value : step.sources) is_read[value] = true;
    }
  }
  for (BasicBlock& block : blocks) {
    for (Step& step : block.steps) {
      if (step.instruction.mode.is_sum && !step.destinations.empty() &&
          !is_read[step.destinations[0]])
        step.destinations.clear();
    }
  }
}

}  // namespace kernfuzz::emulator
