#include "minimize/minimize.hpp"

#include "minimize/mask_forms.hpp"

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
  for (const char* name : {"packed", "masked_key", "mask_like_bias", "mask", "infinite_logit"}) {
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
bool is_unrelated(Job& job, const Target& target, const Lead& lead, const MinimizeOptions& options,
                  int64_t& cost) {
  const Seconds timeout = timeout_for(lead.c, options.timeout);
  if (fails_without_masks(job, target, lead.c, lead.failure.symptom, timeout)) return true;
  const Investigation quick = investigate(job, target, lead, timeout, options.stop);
  cost += quick.cost;
  return !quick.finding || fails_without_masks(job, target, quick.finding->smallest,
                                               quick.finding->failure.symptom, timeout);
}

/// The same failure with its dense mask as the rules that made it, if it shows that way too.
Lead with_structure(Job& job, const Target& target, Lead lead, Seconds timeout) {
  std::optional<Case> restated = with_structure_recovered(target.domain, lead.c);
  if (!restated) return lead;
  const Verdict verdict = job.run(target, *restated, timeout, lead.failure.symptom.properties());
  const Failure* failure = verdict.find(lead.failure.symptom);
  return failure != nullptr ? Lead{std::move(*restated), verdict, *failure} : std::move(lead);
}

std::optional<Finding> shrink_lead(Job& job, const Target& target, Lead lead,
                                   const MinimizeOptions& options) {
  if (lead.c.expect_error) return describe_failure(lead.c, lead.verdict, lead.failure);
  const Seconds timeout = timeout_for(lead.c, options.timeout);
  options.on_progress("failed", lead.c);
  if (!options.stop() && lead.failure.symptom.check != Check::timeout)
    lead = with_structure(job, target, std::move(lead), timeout);
  const Thorough thorough{[&](const Case& c) { options.on_progress("shrinking", c); }};
  return investigate(job, target, lead, timeout, options.stop, thorough).finding;
}

}  // namespace

Minimized minimize(Job& job, const Target& target, const Attempts& attempts,
                   const MinimizeOptions& options) {
  Minimized result{{&target}};
  int64_t cost = 0;
  for (int64_t i = 0; i < attempts.count; ++i) {
    if (i > 0 && (options.stop() || cost > kSearchBudget)) {
      result.untried = attempts.count - i;
      break;
    }
    Attempt attempt = attempts.at(i);
    options.on_progress("searching", attempt.c);
    const Seconds timeout = timeout_for(attempt.c, options.timeout);
    Verdict verdict = job.run(target, attempt.c, timeout, attempt.properties);
    // Trying the user's own data is what was asked for, however long it takes.
    if (!attempt.given && verdict.refusal.empty()) cost += cost_of(attempt.c, verdict);
    if (verdict.failures.empty()) {
      result.report.tally.add(verdict);
      continue;
    }
    if (!attempt.given && !verdict.extreme.empty()) {
      ++result.extreme[verdict.extreme];
      continue;
    }
    const Failure* wanted = options.wanted
                                ? verdict.find_saved(options.wanted->check, options.wanted->output)
                                : nullptr;
    Lead lead{std::move(attempt.c), verdict,
              wanted != nullptr ? *wanted : verdict.failures.front()};
    if (attempt.must_need_masks && is_unrelated(job, target, lead, options, cost)) {
      ++result.unrelated;
      continue;
    }
    std::optional<Finding> finding = shrink_lead(job, target, std::move(lead), options);
    if (!finding) continue;
    finding->failures = 1;
    result.report.tally.add(verdict);
    result.report.findings.push_back(std::move(*finding));
    result.origin = attempt.origin;
    break;
  }
  return result;
}

}  // namespace kernfuzz
