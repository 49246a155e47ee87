#include "cli/export/assertions.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "oracles/dropout.hpp"
#include "properties/declare/out_dtype.hpp"

namespace kernfuzz {
namespace {

/// In a passing case, tolerances that differ by no more than this are written as one.
constexpr double kEvenTolerances = 4;
constexpr size_t kMaxSumsAsserted = 8;

/// Upwards, to two digits.
double short_tolerance(double tolerance) {
  if (tolerance == 0 || std::isinf(tolerance)) return tolerance;
  const int exponent = static_cast<int>(std::floor(std::log10(tolerance))) - 1;
  const double digits = std::ceil(tolerance / std::pow(10.0, exponent));
  return std::strtod(fmt::format("{}e{}", digits, exponent).c_str(), nullptr);
}

Assertion with_short_tolerances(Assertion assertion) {
  for (double& tolerance : assertion.tolerance) tolerance = short_tolerance(tolerance);
  return assertion;
}

Assertion with_one_tolerance(Assertion assertion) {
  assertion.tolerance = {assertion.tolerance.empty() ? 0 : std::ranges::max(assertion.tolerance)};
  return with_short_tolerances(std::move(assertion));
}

/// Whether the assertion would fail even with `slack` times its tolerances.
bool catches(const Assertion& assertion, const Tensor& seen, double slack = 1) {
  for (size_t i = 0; i < seen.values.size(); ++i) {
    const double right = assertion.expected[i];
    const double tolerance = slack * assertion.tolerance[i % assertion.tolerance.size()];
    if (std::isnan(right) || seen.values[i] == right) continue;
    if (!std::isfinite(seen.values[i]) || std::abs(seen.values[i] - right) > tolerance) return true;
  }
  return false;
}

/// The form that is shortest to read, of those that still fail on `seen`.
Assertion shortest_that_catches(const Assertion& exact, const Tensor& seen) {
  Assertion one = with_one_tolerance(exact);
  if (std::isfinite(one.tolerance[0]) && catches(one, seen, 2)) return one;
  const Assertion rounded = with_short_tolerances(exact);
  return catches(rounded, seen) ? rounded : exact;
}

Assertion shortest_that_is_as_strict(const Assertion& exact) {
  Assertion one = with_one_tolerance(exact);
  for (size_t i = 0; i < exact.expected.size(); ++i) {
    if (std::isfinite(exact.expected[i]) &&
        one.tolerance[0] > kEvenTolerances * exact.tolerance[i]) {
      return with_short_tolerances(exact);
    }
  }
  return one;
}

Assertion in_range(const std::string& output, const OutputRule& rule) {
  const Reference& reference = rule.reference();
  Assertion assertion{
      .kind = Assertion::Kind::within,
      .output = output,
      .shape = reference.shape,
      .remark = "Weights sum to one, so each element lies within the range of what it averages."};
  for (int64_t i = 0; i < std::ssize(reference.low); ++i) {
    const bool bounded = rule.has_range(i) && std::isfinite(reference.high[i] - reference.low[i]);
    assertion.expected.push_back(bounded ? (reference.low[i] + reference.high[i]) / 2 : NAN);
    assertion.tolerance.push_back(bounded ? (reference.high[i] - reference.low[i]) / 2 : 0);
  }
  return assertion;
}

/// With `seen`, only what it fails.
void add_sums(std::vector<Assertion>& assertions, const std::string& output, const OutputRule& rule,
              const Tensor* seen) {
  if (!rule.reference().low.empty()) {
    const Assertion range = in_range(output, rule);
    if (seen == nullptr) assertions.push_back(with_short_tolerances(range));
    if (seen != nullptr && catches(range, *seen))
      assertions.push_back(shortest_that_catches(range, *seen));
  }
  size_t added = 0;
  for (const SumRule& sum : rule.sums()) {
    const double tolerance = kMargin * sum.bound;
    const double error =
        seen != nullptr ? std::abs(total_of(sum, seen->values) - sum.total) : INFINITY;
    if (!(error > tolerance) || sum.count == 0 || added++ >= kMaxSumsAsserted) continue;
    Assertion assertion{
        Assertion::Kind::sum_within,
        output,
        {},
        {sum.total},
        {error > short_tolerance(tolerance) ? short_tolerance(tolerance) : tolerance}};
    for (int64_t j = 0; j < sum.count; ++j) assertion.elements.push_back(sum.first + j * sum.step);
    assertion.remark = "The weights sum to one.";
    assertions.push_back(std::move(assertion));
  }
}

OutputRule rule_in(const Expected& expected, const std::string& output,
                   const Declaration& declaration) {
  return {declaration.conventions, expected.outputs.at(output), !expected.extreme.empty()};
}

/// What any correct kernel passes, whichever mean and rstd it has.
Assertion agreement(const std::string& output, const Relation& relation, const Tensor& seen) {
  Assertion assertion{
      .kind = Assertion::Kind::sum_within,
      .output = output,
      .elements = {relation.element},
      .expected = {(relation.low + relation.high) / 2},
      .tolerance = {(relation.high - relation.low) / 2},
      .remark = "Each element alone is ill-conditioned, but the row shares its rounding errors.",
      .weights = {1}};
  for (size_t i = 0; i < relation.given.size(); ++i) {
    assertion.elements.push_back(relation.given[i]);
    assertion.weights.push_back(-relation.weights[i]);
    assertion.expected[0] -= relation.weights[i] * seen.values[relation.given[i]];
  }
  return assertion;
}

/// The bounds of gradients are tighter when the kernel's own `out` is known, and those of codes
/// when its scales are. They hold only for a kernel with those results, so they are the last
/// resort.
Assertion failing_elements(const Case& called, const Declaration& declaration,
                           const Results& results, const std::string& output,
                           const OutputRule& rule) {
  const Tensor& seen = results.outputs.at(output);
  Assertion exact = elementwise(output, rule, &seen);
  // Any tolerance catches a NaN, and a loose one would let a wrong number take its place.
  if (!all_finite(seen) && catches(exact, seen, INFINITY)) return shortest_that_is_as_strict(exact);
  if (!catches(exact, seen)) {
    const Expected tighter = in_written_dtypes(
        declaration,
        run_oracle(called, declaration.precision, {&results.outputs.at("out"), &results.outputs}));
    if (const auto& relations = tighter.outputs.at(output).relations; !relations.empty())
      return agreement(output, relations.front(), seen);
    exact = elementwise(output, rule_in(tighter, output, declaration), &seen);
    exact.remark =
        "These tolerances take the other results to be as they were when the test was written.";
  }
  return shortest_that_catches(exact, seen);
}

/// The right values depend on the mask, so a test of them starts with that. The fix of an unfair
/// mask changes it, so its test asserts only what any fair mask passes.
void settle_mask(std::vector<Assertion>& assertions, const Case& drawn,
                 const Declaration& declaration, const Expected& expected, const Symptoms& saved) {
  const std::string name(kKeptOutput);
  const Reference& mask = expected.outputs.at(name);
  const double p = drawn.params.dropout_p;
  const std::optional<MaskFlaw> flaw = mask_flaw(mask, drawn.at(name), p, declaration.precision);
  if (flaw || std::ranges::count(saved, name, &Symptom::output) > 0) {
    const KeptCount count = flaw ? flaw->count : kept_count(mask, p, declaration.precision);
    assertions = {{Assertion::Kind::sum_within,
                   name,
                   count.elements,
                   {count.expected},
                   {count.tolerance},
                   {},
                   "Each is kept with a chance of 1 - p. A fair mask fails this once in 10^9."}};
    if (count.elements.empty()) assertions.clear();
    return;
  }
  Assertion same{
      Assertion::Kind::within,
      name,
      {},
      mask.value,
      {0},
      mask.shape,
      "The values below hold for this mask. If the seed now gives another, export again."};
  for (size_t i = 0; i < mask.bound.size(); ++i) {
    if (std::isinf(mask.bound[i])) same.expected[i] = NAN;
  }
  assertions.insert(assertions.begin(), std::move(same));
}

}  // namespace

Assertion elementwise(const std::string& output, const OutputRule& rule, const Tensor* seen) {
  const Reference& reference = rule.reference();
  Assertion assertion{.kind = Assertion::Kind::within, .output = output, .shape = reference.shape};
  for (int64_t i = 0; i < std::ssize(reference.value); ++i) {
    double right = reference.value[i];
    double tolerance = rule.tolerance(i);
    const auto infinity = static_cast<float>(std::copysign(INFINITY, right));
    const bool finite_passes = !rule.wrong(i, saturate(reference.dtype, right));
    if (!rule.undefined(i) && !finite_passes && rule.may_overflow(i, infinity)) {
      right = infinity;
    } else if (!rule.wrongly_non_finite(i, infinity) || !rule.wrongly_non_finite(i, NAN)) {
      // Both finite values and others pass, which one interval cannot say.
      if (seen == nullptr || !rule.wrong(i, seen->values[i]) || rule.undefined(i)) right = NAN;
    } else if (std::isnan(right)) {
      std::tie(right, tolerance) = std::pair(0.0, INFINITY);
    }
    assertion.expected.push_back(right);
    assertion.tolerance.push_back(std::isfinite(right) ? tolerance : 0);
  }
  return assertion;
}

std::vector<Assertion> assertions_for(const Case& called, const Declaration& declaration,
                                      const Results* results, const Symptoms& saved) {
  const Case drawn = results != nullptr ? with_kernel_mask(called, results->outputs) : called;
  // A call that gave no mask has no right values, and must only return.
  if (has_dropout(called) && results == nullptr) return {};
  const Expected expected =
      in_written_dtypes(declaration, run_oracle(drawn, declaration.precision));
  const Verdict verdict = results != nullptr ? judge(called, declaration, *results) : Verdict{};
  const auto fails = [&](const std::string& output, bool in_sums) {
    return std::ranges::any_of(verdict.failures, [&](const Failure& failure) {
      return failure.symptom.output == output &&
             (failure.symptom.check == Check::weights_sum_to_one) == in_sums;
    });
  };
  const auto is_wanted = [&](const std::string& output) {
    return verdict.failures.empty() || std::ranges::count(saved, output, &Symptom::output) > 0;
  };
  const bool with_sums = std::ranges::count(saved, Check::weights_sum_to_one, &Symptom::check) > 0;
  std::vector<Assertion> assertions;
  for (const OutputSpec& spec : output_specs(called, declaration)) {
    if (spec.name == kKeptOutput) continue;
    const OutputRule rule = rule_in(expected, spec.name, declaration);
    if (fails(spec.name, false)) {
      assertions.push_back(failing_elements(drawn, declaration, *results, spec.name, rule));
    } else if (is_wanted(spec.name)) {
      assertions.push_back(shortest_that_is_as_strict(elementwise(spec.name, rule)));
    }
    if (fails(spec.name, true)) {
      add_sums(assertions, spec.name, rule, &results->outputs.at(spec.name));
    } else if (with_sums) {
      add_sums(assertions, spec.name, rule, nullptr);
    }
  }
  if (results == nullptr) return assertions;
  if (has_dropout(called)) settle_mask(assertions, drawn, declaration, expected, saved);
  if (!expected.extreme.empty()) return assertions;
  for (const auto& [name, tensor] : results->extras) {
    if (fails(name, false) || is_wanted(name))
      assertions.push_back({Assertion::Kind::finite, name});
  }
  return assertions;
}

}  // namespace kernfuzz
