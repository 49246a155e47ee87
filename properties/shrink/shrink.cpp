#include "properties/shrink/shrink.hpp"

#include <algorithm>
#include "core/cases/input_views.hpp"
#include "core/cases/parameters.hpp"
#include "properties/generator.hpp"

namespace kernfuzz {
namespace {

using Pass = Edits (*)(const Domain&, const Case&);
constexpr std::array<Pass, 4> kPasses{size_edits, condition_edits, param_edits, value_edits};

}  // namespace

Simplifier::Simplifier(const Domain& domain, Case c)
    : domain_(&domain),
      case_(std::move(c)),
      held_(domain.held(case_)),
      complexity_(complexity(domain, case_, held_)) {}

Simplifier::Complexity Simplifier::complexity(const Domain& domain, const Case& c,
                                              const Names& held) {
  const auto beside = hooks_or_none(c.op->generator).size_beside_tensors;
  int64_t elements = beside != nullptr ? beside(c) : 0;
  int64_t reading = 0;
  for (const WindowSide& side : window_sides(c.op)) reading += side.of(c.params);
  for (const Parameter& parameter : c.op->parameters)
    reading += reading_cost(shrinkable_value(parameter, c.params).value_or(0));
  for (const auto& [name, tensor] : c.tensors) {
    elements += std::ssize(tensor.values);
    reading += std::ssize(tensor.shape) + std::ssize(tensor.strides) + tensor.offset;
    const bool is_mask = tensor.dtype == DType::boolean;
    for (const float value : tensor.values) reading += reading_cost(is_mask ? 1 - value : value);
  }
  const auto counts = [&](const std::string& name) { return !domain.condition(name)->incidental; };
  return {elements, std::ranges::count_if(held, counts), reading};
}

std::optional<Case> Simplifier::apply(const Edit& edit) const {
  std::optional<Case> result = edit(case_);
  if (result) settle(*result);
  if (!result || !domain_->admits(*result)) return std::nullopt;
  const Names held = domain_->held(*result);
  const auto is_gained = [&](const std::string& name) {
    return !contains(held_, name) && !domain_->condition(name)->incidental;
  };
  if (std::ranges::any_of(held, is_gained) || complexity(*domain_, *result, held) >= complexity_) {
    return std::nullopt;
  }
  return result;
}

Edits edits_of(const Domain& domain, const Case& c) {
  Edits all;
  for (const Pass pass : kPasses) std::ranges::move(pass(domain, c), std::back_inserter(all));
  return all;
}

Case shrink(const Domain& domain, Case c, const std::function<bool(const Case&)>& still_fails,
            const std::function<bool()>& stop) {
  Simplifier best(domain, std::move(c));
  for (bool progress = true; progress;) {
    progress = false;
    for (const Pass pass : kPasses) {
      Edits edits = pass(domain, best.current());
      for (size_t i = 0; i < edits.size() && !stop();) {
        std::optional<Case> candidate = best.apply(edits[i]);
        if (!candidate || !still_fails(*candidate)) {
          ++i;
          continue;
        }
        best = Simplifier(domain, std::move(*candidate));
        progress = true;
        // What failed before position i is likely to fail again, so it waits for the next lap.
        const size_t listed = edits.size();
        edits = pass(domain, best.current());
        i = i * edits.size() / listed;
      }
    }
  }
  return best.current();
}

}  // namespace kernfuzz
