#include "properties/check/checks.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>

#include "core/base/kernel_name.hpp"
#include "core/base/words.hpp"
#include "oracles/dropout.hpp"
#include "properties/check/survey.hpp"
#include "properties/declare/out_dtype.hpp"

namespace kernfuzz {
namespace {

std::string element_name(const std::string& output, const Shape& shape, int64_t i) {
  return fmt::format("{}[{}]", output, fmt::join(unravel(i, shape), ","));
}

std::string value_text(double value) {
  return std::isnan(value) ? "NaN" : fmt::format("{:.8g}", value + 0.0);
}

/// Judges one output.
class OutputJudge {
 public:
  OutputJudge(const std::string& name, const Tensor& result, const OutputRule& rule,
              Verdict& verdict)
      : name_(name),
        seen_(result.values),
        rule_(rule),
        reference_(rule.reference()),
        verdict_(verdict) {}

  /// Each kind of wrong element is a failure of its own, so that a NaN hides no wrong number.
  void run() {
    const Survey survey = survey_output(rule_, seen_);
    verdict_.elements += survey.elements - reference_.skipped;
    verdict_.ill_conditioned += survey.ill_conditioned - reference_.skipped;
    verdict_.skipped += reference_.skipped;
    if (survey.all_pass) {
      verdict_.worst_share = std::max(verdict_.worst_share, survey.worst_share);
      add(wrong_sum());
      return;
    }
    add(unwritten());
    add(non_finite());
    // The last two see what the first sees, where its bound is too wide.
    for (const auto check :
         {&OutputJudge::mismatch, &OutputJudge::out_of_range, &OutputJudge::wrong_sum}) {
      if (add((this->*check)())) return;
    }
  }

 private:
  bool add(const std::optional<Failure>& failure) {
    if (failure) verdict_.failures.push_back(*failure);
    return failure.has_value();
  }

  double share_of_output(double count) const { return count / static_cast<double>(seen_.size()); }

  std::string element(int64_t i) const { return element_name(name_, reference_.shape, i); }

  Failure wrong_element(Check check, int64_t i, std::string_view what) const {
    const bool is_known = reference_.skipped == 0 || !std::isinf(reference_.bound[i]);
    return {{check, name_},
            fmt::format("{} {}; it should be {}", element(i), what,
                        is_known ? value_text(reference_.value[i]) : "finite")};
  }

  /// The first element for which `is_wrong` is true.
  template <typename Test>
  std::optional<Failure> first_wrong(Check check, Test is_wrong) const {
    std::optional<Failure> failure;
    for (int64_t i = 0; i < std::ssize(seen_); ++i) {
      if (!is_wrong(i)) continue;
      if (!failure) {
        failure = wrong_element(
            check, i, is_unwritten(seen_[i]) ? "was never written" : "is " + value_text(seen_[i]));
      }
      failure->extent += share_of_output(1);
    }
    return failure;
  }

  std::optional<Failure> unwritten() const {
    return first_wrong(Check::unwritten,
                       [&](int64_t i) { return is_unwritten(seen_[i]) && !rule_.undefined(i); });
  }

  std::optional<Failure> non_finite() const {
    std::optional<Failure> failure = first_wrong(Check::non_finite, [&](int64_t i) {
      return rule_.wrongly_non_finite(i, seen_[i]) && !is_unwritten(seen_[i]);
    });
    if (failure)
      failure->is_overflow = std::ranges::none_of(seen_, [](float v) { return std::isnan(v); });
    return failure;
  }

  std::string disagreement(const Relation& relation) const {
    Names given;
    for (const int64_t i : relation.given) given.push_back(element(i));
    return fmt::format("{} is {}; {}it should lie between {} and {}", element(relation.element),
                       value_text(seen_[relation.element]),
                       given.empty() ? "" : fmt::format("to agree with {}, ", listed(given)),
                       value_text(relation.low), value_text(relation.high));
  }

  std::optional<Failure> mismatch() {
    // Where the terms are all 0, any wrong number would be infinitely far off.
    constexpr double kGreatestError = 1e12;
    int64_t worst = -1;
    double worst_share = 0;
    double greatest_error = 0;
    double errors = 0;
    double wrong = 0;
    for (int64_t i = 0; i < std::ssize(seen_); ++i) {
      const double share = rule_.wrongly_finite(i, seen_[i]) ? INFINITY : rule_.share(i, seen_[i]);
      if (share > worst_share) std::tie(worst, worst_share) = std::pair(i, share);
      if (!(share > kMargin)) continue;
      const double error =
          std::abs(seen_[i] - reference_.value[i]) / (reference_.size[i] + reference_.bound[i]);
      greatest_error = std::max(greatest_error, std::fmin(error, kGreatestError));
      errors += std::fmin(error, 1);
      ++wrong;
    }
    if (std::isfinite(worst_share))
      verdict_.worst_share = std::max(verdict_.worst_share, worst_share);
    if (worst_share <= kMargin) return std::nullopt;
    Failure failure = wrong_element(Check::mismatch, worst, "is " + value_text(seen_[worst]));
    const auto relation = std::ranges::find(reference_.relations, worst, &Relation::element);
    if (relation != reference_.relations.end()) {
      failure.detail = disagreement(*relation);
    } else if (!rule_.wrongly_finite(worst, seen_[worst])) {
      failure.detail += fmt::format(", and rounding explains {:.2g}", reference_.bound[worst]);
    }
    failure.excess = worst_share / kMargin;
    failure.error = greatest_error;
    failure.mean_error = share_of_output(errors);
    failure.extent = share_of_output(wrong);
    return failure;
  }

  std::optional<Failure> out_of_range() {
    for (int64_t i = 0; i < std::ssize(reference_.low); ++i) {
      const double low = reference_.low[i];
      const double high = reference_.high[i];
      if (!(seen_[i] < low || seen_[i] > high) || !rule_.has_range(i) ||
          rule_.wrongly_non_finite(i, seen_[i]))
        continue;
      return Failure{
          {Check::weights_sum_to_one, name_},
          fmt::format("{} is {}, but a weighted mean of its V lies between {} and {}", element(i),
                      value_text(seen_[i]), value_text(low), value_text(high))};
    }
    return std::nullopt;
  }

  std::optional<Failure> wrong_sum() {
    std::optional<Failure> worst;
    for (const SumRule& rule : rule_.sums()) {
      const double total = total_of(rule, seen_);
      const double excess = std::abs(total - rule.total) / (kMargin * rule.bound);
      if (!(excess > (worst ? worst->excess : 1)) || !std::isfinite(total)) continue;
      worst = Failure{
          {Check::weights_sum_to_one, name_},
          fmt::format("{} to {} add up to {}; weights that sum to one give {}", element(rule.first),
                      element(rule.first + (rule.count - 1) * rule.step), value_text(total),
                      value_text(rule.total)),
          excess};
    }
    return worst;
  }

  const std::string& name_;
  const std::vector<float>& seen_;
  const OutputRule& rule_;
  const Reference& reference_;
  Verdict& verdict_;
};

void check_extras(const Tensors& extras, Verdict& verdict) {
  for (const auto& [name, tensor] : extras) {
    const auto bad = std::ranges::find_if(tensor.values, [](float v) { return !std::isfinite(v); });
    if (bad == tensor.values.end()) continue;
    verdict.failures.push_back(
        {{Check::non_finite, name},
         fmt::format("{} is {}; it should be finite",
                     element_name(name, tensor.shape, bad - tensor.values.begin()),
                     value_text(*bad))});
  }
}

}  // namespace

Expected expected_of(const Case& called, const Declaration& declaration, const Results& results) {
  return run_oracle(called, declaration.precision,
                    {&results.outputs.at("out"), &results.outputs, declaration.sample_above});
}

Failure failure_of(const CallFault& fault) {
  Failure failure{
      .symptom = {fault.check, fault.tensor}, .detail = fault.detail, .site = fault.site};
  if (const std::optional<Site>& site = fault.site) {
    failure.symptom.kind = site->kind;
    failure.symptom.kernel = without_template_arguments(site->kernel);
    failure.symptom.place = kernel_place(*site);
  }
  return failure;
}

bool leads_to(const Failure& forward, const Failure& other) {
  const auto as_number = [](const Failure& failure) {
    return failure.is_overflow ? as_mismatch(failure.symptom) : failure.symptom;
  };
  return leads_to(forward.symptom, other.symptom) || leads_to(as_number(forward), as_number(other));
}

const Failure* Verdict::find(const Symptom& symptom) const {
  const auto found = std::ranges::find(failures, symptom, &Failure::symptom);
  return found == failures.end() ? nullptr : &*found;
}

const Failure* Verdict::find_saved(std::string_view check, std::string_view output,
                                   std::string_view kernel) const {
  const std::optional<Check> named = check_named(check);
  const auto found = std::ranges::find_if(failures, [&](const Failure& failure) {
    const Symptom& own = failure.symptom;
    return named && (family_of(*named) == family_of(own.check) || named == own.during) &&
           own.output == output &&
           (kernel.empty() || own.check != Check::race ||
            kernel_family(own.kernel) == kernel_family(kernel));
  });
  return found == failures.end() ? nullptr : &*found;
}

const Failure* Verdict::upstream_of(const Symptom& symptom) const {
  const Failure* own = find(symptom);
  const auto found = std::ranges::find_if(
      failures, [&](const Failure& failure) { return own != nullptr && leads_to(failure, *own); });
  return found == failures.end() ? nullptr : &*found;
}

Symptoms Verdict::symptoms() const {
  Symptoms all;
  for (const Failure& failure : failures) all.push_back(failure.symptom);
  return all;
}

Verdict judge(const Case& called, const Declaration& declaration, const Results& results) {
  return judge(called, declaration, results, expected_of(called, declaration, results));
}

Verdict judge(const Case& called, const Declaration& declaration, const Results& results,
              Expected expected) {
  expected = in_written_dtypes(declaration, std::move(expected));
  Verdict verdict{.extreme = expected.extreme};
  for (const OutputSpec& spec : output_specs(called, declaration)) {
    const auto reference = expected.outputs.find(spec.name);
    if (reference == expected.outputs.end()) continue;
    if (spec.name == kKeptOutput) {
      const std::optional<MaskFlaw> flaw =
          mask_flaw(reference->second, results.outputs.at(spec.name), called.params.dropout_p,
                    declaration.precision);
      if (flaw)
        verdict.failures.push_back({{Check::mismatch, spec.name}, flaw->detail, flaw->excess});
      continue;
    }
    const OutputRule rule(declaration.conventions, std::move(reference->second),
                          !expected.extreme.empty());
    OutputJudge(spec.name, results.outputs.at(spec.name), rule, verdict).run();
  }
  if (verdict.extreme.empty()) check_extras(results.extras, verdict);
  return verdict;
}

std::vector<int64_t> wrong_elements(const Case& called, const Declaration& declaration,
                                    const Results& results, const std::string& output) {
  std::vector<int64_t> wrong;
  if (const auto extra = results.extras.find(output); extra != results.extras.end()) {
    for (int64_t i = 0; i < std::ssize(extra->second.values); ++i) {
      if (!std::isfinite(extra->second.values[i])) wrong.push_back(i);
    }
    return wrong;
  }
  Expected expected = in_written_dtypes(declaration, expected_of(called, declaration, results));
  const OutputRule rule(declaration.conventions, std::move(expected.outputs.at(output)),
                        !expected.extreme.empty());
  const std::vector<float>& seen = results.outputs.at(output).values;
  for (int64_t i = 0; i < std::ssize(seen); ++i) {
    if (rule.wrong(i, seen[i])) wrong.push_back(i);
  }
  return wrong;
}

}  // namespace kernfuzz
