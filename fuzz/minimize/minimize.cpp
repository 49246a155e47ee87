#include "fuzz/minimize/minimize.hpp"

#include "fuzz/minimize/importer.hpp"
#include "fuzz/minimize/real_values.hpp"

namespace kernfuzz {
namespace {

// In the units of `cost_of`: about a minute, and a third of a second.
constexpr int64_t kSearchBudget = 2'000'000'000;
constexpr double kCostPerTimeout = 10'000'000;

// Users' cases are far larger than generated ones, and a slow call is not a hang.
Seconds timeout_for(const Case& c, Seconds timeout) {
  return c.expect_error
             ? timeout
             : timeout * std::max(static_cast<double>(cost_of(c, {})) / kCostPerTimeout, 1.0);
}

bool fails_without_masks(Job& job, const Target& target, const Case& c, const Symptom& symptom,
                         Seconds timeout) {
  Case plain = c;
  for (const std::string_view name : hooks_or_none(c.op->importer).saved_conditions) {
    const Condition* condition = target.domain.condition(name);
    if (condition == nullptr || !condition->holds(plain)) continue;
    const std::optional<Case> unmasked = target.domain.without(plain, *condition);
    if (!unmasked) return false;
    plain = *unmasked;
  }
  return job.run(target, plain, timeout, symptom.properties()).find(symptom) != nullptr;
}

// A mask can bring out a fault by chance, as by hiding the one ordinary score of a row. Then the
// shrunk case has no need of it.
bool is_unrelated(Job& job, const Target& target, const FailingCase& failing,
                  const MinimizeOptions& options, int64_t& cost) {
  const Seconds timeout = timeout_for(failing.c, options.timeout);
  if (fails_without_masks(job, target, failing.c, failing.failure.symptom, timeout)) return true;
  const Investigation quick = investigate(tester_for(job, target, timeout), failing, options.stop);
  cost += quick.cost;
  return fails_without_masks(job, target, quick.finding.smallest, quick.finding.failure.symptom,
                             timeout);
}

/// The same failure with its dense mask as the rules that made it, if it shows that way too.
FailingCase with_structure(Job& job, const Target& target, FailingCase failing, Seconds timeout) {
  const auto recover = hooks_or_none(failing.c.op->importer).with_structure_recovered;
  std::optional<Case> restated =
      recover != nullptr ? recover(target.domain, failing.c) : std::nullopt;
  if (!restated) return failing;
  const Verdict verdict = job.run(target, *restated, timeout, failing.failure.symptom.properties());
  const Failure* failure = verdict.find(failing.failure.symptom);
  return failure != nullptr ? FailingCase{std::move(*restated), verdict, *failure}
                            : std::move(failing);
}

Finding shrink_failure(Job& job, const Target& target, FailingCase failing,
                       const MinimizeOptions& options) {
  if (failing.c.expect_error) return describe_failure(failing.c, failing.verdict, failing.failure);
  const Seconds timeout = timeout_for(failing.c, options.timeout);
  options.on_progress("failed", failing.c);
  if (!options.stop() && failing.failure.symptom.check != Check::timeout)
    failing = with_structure(job, target, std::move(failing), timeout);
  const Thorough thorough{[&](const Case& c) { options.on_progress("shrinking", c); }};
  return investigate(tester_for(job, target, timeout), failing, options.stop, thorough).finding;
}

/// The same failure with made-up values in these tensors, if it shows that way too.
std::optional<FailingCase> with_other_values(Job& job, const Target& target, const Case& c,
                                             const Finding& finding, const Names& names,
                                             const MinimizeOptions& options) {
  const Symptom& symptom = finding.failure.symptom;
  const bool costly = options.stop() || symptom.check == Check::timeout ||
                      static_cast<double>(cost_of(c, {})) > kCostPerTimeout;
  for (int i = 0; i < (costly ? 2 : kValueSubstitutes); ++i) {
    Case other = with_made_up_values(c, names, i);
    const Verdict verdict =
        job.run(target, other, timeout_for(c, options.timeout), symptom.properties());
    const Failure* failure = verdict.find(symptom);
    if (failure != nullptr && (verdict.extreme.empty() || !finding.extreme.empty()) &&
        failure->excess >= std::min(finding.failure.excess, kConvincingExcess))
      return FailingCase{std::move(other), verdict, *failure};
  }
  return std::nullopt;
}

/// Shrinking stops at any values that fail, which may be the user's own though others would do.
/// Returns the tensors that keep theirs.
Names replace_real_values(Job& job, const Target& target, Finding& finding, const Names& tensors,
                          const MinimizeOptions& options) {
  Names real = telling_tensors(finding.smallest, tensors);
  if (real.empty() || options.keep_values) return real;
  Names needed;
  std::optional<FailingCase> failing =
      with_other_values(job, target, finding.smallest, finding, real, options);
  for (const std::string& name : failing ? Names{} : real) {
    std::optional<FailingCase> next;
    if (real.size() > 1)
      next = with_other_values(job, target, failing ? failing->c : finding.smallest, finding,
                               {name}, options);
    if (next) {
      failing = std::move(next);
    } else {
      needed.push_back(name);
    }
  }
  if (!failing) return real;
  Finding other = shrink_failure(job, target, std::move(*failing), options);
  for (const Symptom& symptom : finding.symptoms) {
    if (!contains(other.symptoms, symptom)) other.symptoms.push_back(symptom);
  }
  if (finding.original) other.original = std::move(finding.original);
  other.shrink_seconds += finding.shrink_seconds;
  finding = std::move(other);
  return telling_tensors(finding.smallest, needed);
}

/// A target may declare that a NaN reaches results that do not depend on it. Its wrong values are
/// then judged with zeros in place of the input's NaNs. Returns whether that was done.
bool clear_spreading_nans(const Target& target, Case& c, const Verdict& verdict) {
  const auto could_be_spread = [](const Failure& failure) {
    return is_of_values(failure.symptom.check);
  };
  if (!target.domain.declaration().conventions.masked_nan_may_spread || c.expect_error ||
      std::ranges::none_of(verdict.failures, could_be_spread))
    return false;
  bool cleared = false;
  for (auto& [name, tensor] : c.tensors) {
    const Input* input = find_input(c.op, name);
    const bool may_mask = input != nullptr && input->takes_minus_infinity();
    for (float& value : tensor.values) {
      if (std::isfinite(value) || (may_mask && value < 0)) continue;
      value = 0;
      cleared = true;
    }
  }
  return cleared;
}

class Search {
 public:
  Search(Job& job, const Target& target, const Attempts& attempts, const MinimizeOptions& options)
      : job_(job), target_(target), attempts_(attempts), options_(options) {}

  Minimized run() {
    for (int64_t i = 0; i < attempts_.count && result_.report.findings.empty(); ++i) {
      if (i > 0 && (options_.stop() || cost_ > kSearchBudget)) {
        result_.untried = attempts_.count - i;
        result_.parts_untested += std::max<int64_t>(attempts_.faithful - i, 0);
        break;
      }
      if (!test(attempts_.at(i)) && i < attempts_.faithful) ++result_.parts_untested;
    }
    return std::move(result_);
  }

 private:
  /// Whether the attempt got the verdict that it was made for.
  bool test(Attempt attempt) {
    options_.on_progress("searching", attempt.c);
    const Seconds timeout = timeout_for(attempt.c, options_.timeout);
    Verdict verdict = job_.run(target_, attempt.c, timeout, attempt.properties);
    if (clear_spreading_nans(target_, attempt.c, verdict)) {
      verdict = job_.run(target_, attempt.c, timeout, attempt.properties);
      if (verdict.failures.empty()) ++result_.spread;
      attempt.origin += attempt.origin.empty() ? "the case" : "";
      attempt.origin += ", with zeros in place of NaN and infinity";
    }
    // Trying the user's own data is what was asked for, however long it takes.
    if (!attempt.given && verdict.refusal.empty()) cost_ += cost_of(attempt.c, verdict);
    if (verdict.failures.empty()) {
      result_.report.tally.add(verdict);
      if (!verdict.refusal.empty())
        return attempt.repeats_parts && !target_.domain.objection(attempt.c).empty();
      // No more can be asked of extreme input than that it does no harm.
      return !verdict.vacuous() || !verdict.extreme.empty() || !options_.seeks_wrong_values;
    }
    if (!attempt.given && !verdict.extreme.empty()) {
      ++result_.extreme[verdict.extreme];
      return false;
    }
    follow(std::move(attempt), verdict);
    return true;
  }

  void follow(Attempt attempt, const Verdict& verdict) {
    const std::optional<FindingRecord>& saved = options_.wanted;
    const Failure* wanted = saved ? verdict.find_saved(saved->check, saved->output) : nullptr;
    FailingCase failing{std::move(attempt.c), verdict,
                        wanted != nullptr ? *wanted : verdict.failures.front()};
    if (attempt.must_need_masks && is_unrelated(job_, target_, failing, options_, cost_)) {
      ++result_.unrelated;
      return;
    }
    Finding finding = shrink_failure(job_, target_, std::move(failing), options_);
    result_.real_tensors =
        replace_real_values(job_, target_, finding, attempts_.real_tensors, options_);
    finding.failures = 1;
    result_.report.tally.add(verdict);
    result_.report.findings.push_back(std::move(finding));
    result_.origin = attempt.origin;
  }

  Job& job_;
  const Target& target_;
  const Attempts& attempts_;
  const MinimizeOptions& options_;
  Minimized result_{{&target_}};
  int64_t cost_ = 0;
};

}  // namespace

Minimized minimize(Job& job, const Target& target, const Attempts& attempts,
                   const MinimizeOptions& options) {
  return Search(job, target, attempts, options).run();
}

}  // namespace kernfuzz
