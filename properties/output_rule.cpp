#include "properties/output_rule.hpp"

#include <numbers>

namespace kernfuzz {

std::vector<bool> apply_conventions(const std::string& name, const Conventions& conventions,
                                    Reference& reference) {
  std::vector<bool> undefined(reference.value.size());
  if (name == "lse") {
    for (size_t i = 0; conventions.lse_base_2 && i < undefined.size(); ++i) {
      reference.value[i] *= std::numbers::log2e;
      reference.bound[i] *= std::numbers::log2e;
    }
    for (const int64_t i : reference.empty) reference.value[i] = conventions.empty_lse;
  }
  for (const int64_t i : reference.empty)
    undefined[i] = conventions.empty_row == EmptyRow::undefined;
  // A spare token has no LSE, and nothing reads one.
  for (const int64_t i : reference.spare) {
    undefined[i] = name == "lse" || conventions.spare_tokens == SpareTokens::untouched;
  }
  return undefined;
}

double total_of(const SumRule& rule, std::span<const float> values) {
  double total = 0;
  for (int64_t j = 0; j < rule.count; ++j) total += values[rule.first + j * rule.step];
  return total;
}

}  // namespace kernfuzz
