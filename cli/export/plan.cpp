#include "cli/export/plan.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace kernfuzz {
namespace {

class Planner {
 public:
  Planner(Subject subject, const Domain& domain, const CaseFile& file)
      : worker_(std::move(subject)),
        domain_(domain),
        case_(file.content),
        saved_(file.finding.value_or(FindingRecord{})) {}

  ExportPlan plan(const std::string& label) {
    const Verdict verdict = examine(domain_, subject_, case_, {});
    if (!verdict.refusal.empty()) {
      throw TargetError(fmt::format("{} refuses this case, so there is nothing to test: {}", label,
                                    verdict.refusal));
    }
    ExportPlan passing{case_, std::nullopt, saved_check_, {test_of_case()}};
    if (!verdict.failures.empty()) {
      const Failure* saved = verdict.find_saved(saved_.check, saved_.output);
      const Failure& failure = saved != nullptr ? *saved : verdict.failures.front();
      return {case_, failure, failure.symptom.check, passing.tests};
    }
    if (case_.expect_error || !verdict.extreme.empty()) return passing;

    const Results results = last_.results;
    Checks properties = rerun_properties();
    std::ranges::stable_partition(properties, [&](Check name) { return name == saved_check_; });
    for (const Check property : properties) {
      for (const Rerun& rerun : reruns_of(domain_, case_, property)) {
        std::optional<Failure> failure = judge_rerun(domain_, subject_, case_, results, rerun);
        if (failure) {
          failure->symptom.check = property;
          return {case_, failure, property, {test_of(rerun)}};
        }
        if (property == saved_check_ && last_.refusal.empty())
          passing.tests.push_back(test_of(rerun));
      }
    }
    return passing;
  }

 private:
  const Declaration& declared() const { return domain_.declaration(); }
  const Results* last_results() const { return last_.has_results() ? &last_.results : nullptr; }
  std::optional<Check> last_mishap() const {
    const std::optional<Mishap> fault = last_.any_fault();
    return fault ? std::optional(fault->check) : std::nullopt;
  }
  std::vector<Assertion> right_answer(const Case& called) const {
    return assertions_for(called, declared(), last_results(),
                          saved_check_ == Check::weights_sum_to_one);
  }

  PlannedTest test_of_case() const {
    PlannedTest test{.call = domain_.as_called(case_), .mishap = last_mishap()};
    if (!case_.expect_error) test.assertions = right_answer(test.call);
    return test;
  }

  /// Of the rerun that was judged last.
  PlannedTest test_of(const Rerun& rerun) const {
    using Kind = Assertion::Kind;
    PlannedTest test{rerun.circumstance, std::nullopt, domain_.as_called(rerun.call),
                     rerun.setup,        {},           last_mishap()};
    switch (rerun.demand) {
      case Demand::right_answer_next:
        test.first = domain_.as_called(case_);
        [[fallthrough]];
      case Demand::same_answer:
        test.assertions = right_answer(test.call);
        break;
      case Demand::same_bits:
        test.first = test.call;
        for (const OutputSpec& spec : output_specs(test.call, declared().lse)) {
          test.assertions.push_back({Kind::same_as_first, spec.name});
        }
        break;
      case Demand::entry_undisturbed:
        test.assertions = right_entry(rerun);
        break;
      case Demand::entry_same_bits:
        test.first = std::exchange(test.call, domain_.as_called(*rerun.alone));
        test.assertions = {{Kind::same_as_first, "out", rerun.elements}};
        break;
      case Demand::nan_reaches:
        test.assertions = {{.kind = Kind::not_finite,
                            .output = "out",
                            .elements = rerun.elements,
                            .remark = "The NaN in the input must reach this element."}};
        break;
      case Demand::stays_in_bounds:
        break;
    }
    return test;
  }

  std::vector<Assertion> right_entry(const Rerun& rerun) const {
    Declaration only_out = declared();
    only_out.lse = false;
    const Results entry =
        last_.has_results() ? Results{{{"out", entry_in(last_.results, rerun)}}} : Results{};
    std::vector<Assertion> assertions = assertions_for(
        domain_.as_called(*rerun.alone), only_out, last_.has_results() ? &entry : nullptr, false);
    if (rerun.elements.empty()) return {};
    for (Assertion& assertion : assertions) {
      for (int64_t& element : assertion.elements) element = rerun.elements[element];
      if (assertion.elements.empty()) assertion.elements = rerun.elements;
    }
    return assertions;
  }

  Subject worker_;
  const Domain& domain_;
  const Case& case_;
  FindingRecord saved_;
  std::optional<Check> saved_check_ = check_named(saved_.check);
  Reply last_;
  /// The worker, with each reply kept in `last_`.
  Subject subject_{
      [this](const Case& called, MemorySetup setup) { return last_ = worker_.call(called, setup); },
      worker_.restart};
};

}  // namespace

std::string file_of(const Target& target) {
  // The label is FILE:name.
  return target.label == target.name
             ? ""
             : target.label.substr(0, target.label.size() - target.name.size() - 1);
}

ExportPlan plan_export(Job& job, const Target& target, const CaseFile& file, Seconds timeout) {
  return Planner(job.subject(target, timeout), target.domain, file).plan(target.label);
}

}  // namespace kernfuzz
