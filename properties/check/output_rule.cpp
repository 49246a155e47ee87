#include "properties/check/output_rule.hpp"

#include <numbers>

namespace kernfuzz {

std::vector<bool> apply_conventions(const Conventions& conventions, Reference& reference) {
  std::vector<bool> undefined(reference.value.size());
  if (reference.is_lse) {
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
    undefined[i] = reference.is_lse || conventions.spare_tokens == SpareTokens::untouched;
  }
  return undefined;
}

double total_of(const SumRule& rule, std::span<const float> values) {
  // Four chains, since each addition waits for the one before it.
  std::array<double, 4> totals{};
  const auto term = [&](int64_t j) { return values[rule.first + j * rule.step]; };
  int64_t j = 0;
  for (; j + 4 <= rule.count; j += 4) {
    for (int64_t i = 0; i < 4; ++i) totals[i] += term(j + i);
  }
  for (; j < rule.count; ++j) totals[0] += term(j);
  return totals[0] + totals[1] + totals[2] + totals[3];
}

}  // namespace kernfuzz
