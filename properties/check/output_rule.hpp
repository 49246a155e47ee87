// Which results pass for one output. The checks judge by it, and exported tests restate it.
#pragma once

#include <cmath>
#include <span>

#include "core/cases/outputs.hpp"
#include "properties/declare/declaration.hpp"

namespace kernfuzz {

/// Rewrites the oracle's answer in the target's conventions. Returns the elements left undefined.
std::vector<bool> apply_conventions(const Conventions& conventions, Reference& reference);

/// The functions of one element run for each, so they are inline.
class OutputRule {
 public:
  /// `reference` is the oracle's. `extreme` is whether the input is, which loosens the rule.
  OutputRule(const Conventions& conventions, Reference reference, bool extreme)
      : reference_(std::move(reference)),
        undefined_(apply_conventions(conventions, reference_)),
        extreme_(extreme) {}

  /// In the target's conventions.
  const Reference& reference() const { return reference_; }
  bool undefined(int64_t i) const { return undefined_[i]; }
  double tolerance(int64_t i) const { return kMargin * reference_.bound[i]; }

  /// Whether the right value, give or take its bound, reaches this infinity.
  bool may_overflow(int64_t i, float seen) const {
    const double value = reference_.value[i];
    const double reach = std::isinf(reference_.bound[i]) ? 0 : tolerance(i);
    return std::isinf(seen) && std::signbit(seen) == std::signbit(value) &&
           std::abs(value) + reach > largest(reference_.dtype);
  }

  bool wrongly_non_finite(int64_t i, float seen) const {
    if (std::isfinite(seen) || undefined(i) || may_overflow(i, seen)) return false;
    return !extreme_ || reference_.size[i] + tolerance(i) <= largest(reference_.dtype);
  }

  bool wrongly_finite(int64_t i, float seen) const {
    return std::isfinite(seen) && std::isinf(reference_.value[i]) && !extreme_ && !undefined(i);
  }

  /// The error over its bound. Zero or NaN where there is no such measure.
  double share(int64_t i, float seen) const {
    if (undefined(i) || !std::isfinite(seen)) return 0;
    return std::abs(seen - reference_.value[i]) / reference_.bound[i];
  }

  /// Unwritten, wrongly finite or not, or past the margin.
  bool wrong(int64_t i, float seen) const {
    return (is_unwritten(seen) && !undefined(i)) || wrongly_non_finite(i, seen) ||
           wrongly_finite(i, seen) || share(i, seen) > kMargin;
  }

  /// Whether the element must lie between `low` and `high`, as a weighted mean does.
  bool has_range(int64_t i) const {
    // The range of an empty row is exactly zero, and its bound says the same with room to flush.
    return !extreme_ && !reference_.low.empty() && !undefined(i) &&
           reference_.low[i] != reference_.high[i];
  }

  std::span<const SumRule> sums() const {
    return extreme_ ? std::span<const SumRule>() : reference_.sums;
  }

 private:
  Reference reference_;
  std::vector<bool> undefined_;
  bool extreme_;
};

double total_of(const SumRule& rule, std::span<const float> values);

}  // namespace kernfuzz
