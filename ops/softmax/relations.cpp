// Which logits reach which results, and the ways to get a call of softmax wrong.
#include "properties/relations.hpp"
#include "ops/softmax/hooks.hpp"
#include "properties/check/variants.hpp"

namespace kernfuzz {
namespace {

std::vector<ValuesInUse> logits_in_use(const Case& c) {
  if (!c.has("mask") && !c.has("bias") && c.params.causal == Causal::none) return {};
  return {{"x", unmasked_logits(c)}};
}

std::optional<Dependence> last_live_logit(const Case& c) {
  const std::vector<bool> live = live_logits(c);
  for (int64_t i = std::ssize(live) - 1; i >= 0; --i) {
    if (live[i]) return Dependence{i, i};
  }
  return std::nullopt;
}

void add_softmax_mistakes(const Case& c, std::vector<Case>& calls) {
  for (const char* name : {"mask", "bias"}) {
    if (c.has(name)) add_resized(calls, c, name, c.at(name).shape.size() - 1);
  }
}

Indices undefined_entries(const Case& c, const Output& /*output*/, const Conventions& conventions) {
  if (conventions.empty_row != EmptyRow::undefined && !c.params.log) return {};
  const Rows rows = softmax_rows(c);
  const std::vector<bool> live = live_logits(c);
  Indices elements;
  for (int64_t row = 0; row < rows.count; ++row) {
    Indices masked;
    for (int64_t j = 0; j < rows.width; ++j) {
      if (!live[rows.at(row, j)]) masked.push_back(rows.at(row, j));
    }
    if (c.params.log || std::ssize(masked) == rows.width)
      elements.insert(elements.end(), masked.begin(), masked.end());
  }
  return elements;
}

}  // namespace

const Relations* softmax_relations() {
  static const Relations hooks{.values_in_use = logits_in_use,
                               .dependence = last_live_logit,
                               .mistakes = add_softmax_mistakes,
                               .other_settings = {[](Case& c) { c.params.log = !c.params.log; }},
                               .undefined = undefined_entries};
  return &hooks;
}

}  // namespace kernfuzz
