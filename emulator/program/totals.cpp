// A reduction by butterfly shuffles leaves its total in every lane, and all may store it to one
// place. Each lane has combined the terms in its own order, so they can differ by rounding, and any
// of them is right.
#include <algorithm>

#include "emulator/program/draft.hpp"

namespace kernfuzz::emulator {
namespace {

enum class Part : uint8_t { none, constant, sent, received, total };

/// Follows values through the code in order. A copy shares its original's part.
class Parts {
 public:
  explicit Parts(const std::vector<ValueInfo>& values) {
    for (const ValueInfo& value : values) {
      held_.push_back(parts_.size());
      parts_.push_back(value.constant ? Part::constant : Part::none);
    }
  }

  bool any(const Values& values, Part part) const {
    return std::ranges::any_of(values, [&](Value value) { return parts_[held_[value]] == part; });
  }

  void follow(const Step& step) {
    if (step.fusible == Fusible::copy) {
      held_[step.destinations[0]] = held_[step.sources[0]];
      return;
    }
    const bool is_butterfly = step.in_reduction == InReduction::butterfly;
    if (is_butterfly && parts_[held_[step.sources[0]]] == Part::none)
      parts_[held_[step.sources[0]]] = Part::sent;
    const Part result = is_butterfly ? Part::received : computed_from(step.sources);
    for (const Value value : step.destinations) {
      held_[value] = parts_.size();
      parts_.push_back(result);
    }
  }

 private:
  Part computed_from(const Values& sources) const {
    const bool foreign = any(sources, Part::none);
    const bool total = any(sources, Part::total);
    if (any(sources, Part::received))
      return foreign || total || any(sources, Part::sent) ? Part::total : Part::received;
    return total && !foreign ? Part::total : Part::none;
  }

  std::vector<size_t> held_;  ///< For each register, a place in `parts_`.
  std::vector<Part> parts_;
};

}  // namespace

void mark_stores_of_totals(std::vector<BasicBlock>& blocks, const std::vector<ValueInfo>& values) {
  Parts parts(values);
  for (BasicBlock& block : blocks) {
    for (Step& step : block.steps) {
      if (step.in_reduction == InReduction::store) {
        const Values stored(step.sources.begin() + 1, step.sources.end());
        step.instruction.mode.stores_total = parts.any(stored, Part::total);
      }
      parts.follow(step);
    }
  }
}

}  // namespace kernfuzz::emulator
