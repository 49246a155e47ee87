#include "verify/docket.hpp"

#include <algorithm>

#include "fuzz/investigate.hpp"
#include "verify/regression.hpp"

namespace kernfuzz {
namespace {

constexpr size_t kMostRefusalFindings = 8;

/// The patched kernel's verdict, with only those failures that the old one shows too; or with the
/// first that it does not show.
Verdict part_of_after(const PairVerdict& both, bool is_new) {
  Verdict part = both.after;
  std::erase_if(part.failures, [&](const Failure& f) { return both.is_new(f.symptom) != is_new; });
  if (is_new && !part.failures.empty()) part.failures.resize(1);
  return part;
}

std::vector<Case> cases_of(const Finding& finding) {
  std::vector<Case> cases{finding.smallest};
  if (finding.original) cases.push_back(*finding.original);
  return cases;
}

Investigation investigate_any(const Side& side, const Lead& lead,
                              const std::function<bool()>& out_of_time) {
  if (!lead.c.expect_error)
    return investigate(side.job, side.target, lead, side.timeout, out_of_time);
  return {describe_failure(lead.c, lead.verdict, lead.failure)};
}

bool may_show(const Ledger& ledger, const Domain& domain, const Case& c,
              bool (*test)(const Finding&)) {
  return !c.expect_error && std::ranges::any_of(ledger.findings(), [&](const Finding& finding) {
    return test(finding) && meets(domain, c, finding.analysis.needs);
  });
}

CaseChange plain_change(const PairVerdict& both) {
  if (!both.after.refusal.empty()) return CaseChange::not_judged;
  if (!both.after.failures.empty()) return CaseChange::still_failing;
  if (!both.before.refusal.empty()) return CaseChange::newly_taken;
  return both.before.failures.empty() ? CaseChange::still_passing : CaseChange::fixed;
}

}  // namespace

PairTrial Docket::try_case(const Pair& pair, Case c, const Checks& properties) const {
  const auto hangs = [](const Finding& f) { return f.failure.symptom.check == Check::timeout; };
  const bool may_hang = may_show(regressed_, pair.after.domain(), c, hangs) ||
                        may_show(shared_, pair.after.domain(), c, hangs) ||
                        may_show(fixed_, pair.before.domain(), c, hangs);
  PairTrial trial{std::move(c)};
  const PairVerdict& both = trial.both =
      pair.with_timeout(pair.after.timeout * (may_hang ? kHangPatience : 1))
          .run(trial.c, properties);
  trial.regressed = regressed_.sort(pair.after, trial.c, part_of_after(both, true));
  trial.shared = shared_.sort(pair.after, trial.c, part_of_after(both, false));
  if (passes(both.after)) trial.fixed = fixed_.sort(pair.before, trial.c, both.before);
  return trial;
}

bool Docket::is_costly(const Case& c) const {
  const auto often_fatal = [](const Finding& f) {
    return kills_worker(f.failure.symptom) && f.failures > 8;
  };
  return may_show(regressed_, pair_.after.domain(), c, often_fatal) ||
         may_show(shared_, pair_.after.domain(), c, often_fatal) ||
         may_show(fixed_, pair_.before.domain(), c, often_fatal);
}

void Docket::pursue(Ledger& ledger, const Side& side, const Case& c, const Verdict& verdict,
                    bool counted) {
  // An earlier trial of this round may have explained it.
  const Triage again = ledger.sort(side, c, verdict);
  if (!counted) ledger.count(again);
  if (!again.lead) return;
  const Symptom& symptom = again.lead->failure.symptom;
  if (!ledger.can_afford(symptom, running_cost_)) return;
  if (out_of_time_() && !ledger.findings().empty()) return;
  const Investigation result = investigate_any(side, *again.lead, out_of_time_);
  if (!result.finding) {
    ledger.waste(symptom, result.cost);
  } else if (ledger.add(side.domain(), *result.finding, result.cost)) {
    probes_.add_focus(result.finding->failure.symptom, cases_of(*result.finding));
  }
}

void Docket::pursue_shared(const Case& c, const Symptom& symptom) {
  pursue(shared_, pair_.after, c, part_of_after(pair_.run(c, symptom.properties()), false), true);
}

void Docket::keep_stray(const PairTrial& trial, const Failure& failure) {
  auto stray = std::ranges::find_if(
      strays_, [&](const Stray& s) { return s.example.failure.symptom == failure.symptom; });
  if (stray == strays_.end()) {
    const Finding example{trial.c, failure, Symptoms(1, failure.symptom), trial.both.after.extreme};
    stray = strays_.insert(stray, Stray{example});
  }
  ++stray->count;
}

CaseChange Docket::file_new_failure(const PairTrial& trial) {
  if (!trial.regressed.lead) return CaseChange::newly_failing;
  const Verdict part = part_of_after(trial.both, true);
  const Failure& failure = part.failures.front();
  const Triage again = regressed_.sort(pair_.after, trial.c, part);
  if (!again.lead) {
    regressed_.count(again);
    return CaseChange::newly_failing;
  }
  const auto shows_it = [&](const Finding& f) {
    return contains(f.seen_together, failure.symptom);
  };
  const bool blamed = std::ranges::any_of(regressed_.findings(), shows_it);
  // While the verdict is open, only a failure that an old fault accounts for may go unheard.
  const bool dispensable = !regressed_.findings().empty() ||
                           !shared_.sort(pair_.after, trial.c, part).lead ||
                           std::ranges::any_of(strays_, [&](const Stray& s) {
                             return s.count > 2 && s.example.failure.symptom == failure.symptom;
                           });
  if (dispensable && (!regressed_.can_afford(failure.symptom, running_cost_) || out_of_time_())) {
    if (blamed) return CaseChange::newly_failing;
    ++unexamined_;
    return CaseChange::still_failing;
  }
  Ruling ruling = rule_on_failure(pair_, trial.c, trial.both, failure.symptom, out_of_time_);
  if (ruling.regression) {
    ruling.regression->seen_together = symptoms_of(trial.both.after);
    regressed_.add(pair_.after.domain(), std::move(*ruling.regression), ruling.cost);
    return CaseChange::newly_failing;
  }
  regressed_.waste(failure.symptom, ruling.cost);
  if (ruling.shared) pursue_shared(*ruling.shared, failure.symptom);
  if (ruling.repeats) return CaseChange::still_failing;
  keep_stray(trial, failure);
  return CaseChange::not_judged;
}

CaseChange Docket::file_refusal(const PairTrial& trial) {
  for (Finding& finding : refused_) {
    if (trial.c.expect_error || finding.smallest.expect_error
            ? trial.c.expect_error != finding.smallest.expect_error
            : !meets(pair_.before.domain(), trial.c, finding.analysis.needs)) {
      continue;
    }
    ++finding.failures;
    return CaseChange::newly_refused;
  }
  if (refused_.size() == kMostRefusalFindings || (!refused_.empty() && out_of_time_()))
    return CaseChange::newly_refused;
  std::optional<Finding> finding = rule_on_refusal(pair_, trial.c, trial.both, out_of_time_);
  if (!finding) return CaseChange::not_judged;
  finding->failures = 1;
  refused_.push_back(std::move(*finding));
  return CaseChange::newly_refused;
}

std::vector<CaseChange> Docket::file(const std::vector<const PairTrial*>& trials) {
  // Counting comes first, since a new finding may move those that the trials refer to.
  std::vector<std::pair<int64_t, size_t>> order;
  for (const PairTrial* trial : trials) {
    regressed_.count(trial->regressed);
    shared_.count(trial->shared);
    fixed_.count(trial->fixed);
    for (const Symptom& symptom : symptoms_of(trial->both.before)) {
      if (contains(seen_before_, symptom)) continue;
      seen_before_.push_back(symptom);
      // It may never become a finding, if the patch turns it into another failure.
      if (upstream_of(trial->both.before, symptom) == nullptr)
        probes_.add_focus(symptom, {trial->c});
    }
    const int64_t cost = trial->c.expect_error ? 0 : cost_of(trial->c, trial->both.before);
    running_cost_ += 2 * cost;
    order.emplace_back(cost, order.size());
  }
  std::ranges::sort(order);  // small cases shrink best
  std::vector<CaseChange> changes(trials.size());
  for (const auto& [cost, i] : order) {
    const PairTrial& trial = *trials[i];
    const PairVerdict& both = trial.both;
    if (trial.shared.lead) {
      pursue(shared_, pair_.after, trial.c, part_of_after(both, false),
             !trial.shared.joined.empty());
    }
    if (trial.fixed.lead)
      pursue(fixed_, pair_.before, trial.c, both.before, !trial.fixed.joined.empty());
    changes[i] = plain_change(both);
    if (both.newly_refused()) changes[i] = file_refusal(trial);
    if (!part_of_after(both, true).failures.empty()) changes[i] = file_new_failure(trial);
  }
  return changes;
}

void Docket::claim(const PairTrial& trial, const Path& path) {
  const Verdict& before = trial.both.before;
  const Lead lead{trial.c, before, before.failures.front()};
  Claim claim{path, investigate_any(pair_.before, lead, out_of_time_)
                        .finding.value_or(Finding{trial.c, lead.failure, {lead.failure.symptom}})};
  probes_.add_focus(lead.failure.symptom, cases_of(claim.finding), true);
  for (const Failure& failure : trial.both.after.failures) {
    // Another fault may show in the same case, but then in a way of its own.
    if (claim.unchanged || before.find(failure.symptom) == nullptr) continue;
    claim.unchanged = describe_failure(trial.c, trial.both.after, failure);
    claim.unchanged->path = path;
  }
  claims_.push_back(std::move(claim));
}

}  // namespace kernfuzz
