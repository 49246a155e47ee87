#include "fuzz/campaign.hpp"

#include <algorithm>
#include <utility>

#include "cases/error.hpp"
#include "fuzz/investigate.hpp"
#include "fuzz/known.hpp"
#include "fuzz/trials.hpp"

namespace kernfuzz {
namespace {

constexpr int64_t kUsualRound = 256;
constexpr int64_t kLongestRound = 2048;
constexpr int kMaxShrinksPerCase = 8;
// Shrinks that lead back to known findings may cost this, plus a third of what fuzzing has.
constexpr int64_t kFruitlessAllowance = 100'000'000;

}  // namespace

Campaign::Campaign(const Target& target, CampaignOptions options, Guide* guide)
    : target_(&target), options_(std::move(options)), guide_(guide), report_{&target} {
  if (options_.count_conditions) report_.tally.reached.emplace();
  if (options_.known != nullptr) check_known_list(*options_.known, target);
}

Runner Campaign::runner(Job& job) const { return trials().runner(job); }

Trials Campaign::trials() const { return {*target_, options_, report_.findings, guide_}; }

void Campaign::count(const std::vector<size_t>& joined) {
  for (const size_t i : joined) ++report_.findings[i].failures;
}

// A lead that is left unexamined must never be what keeps a run green, so only the findings that
// turn it red can make one familiar.
bool Campaign::can_afford(const Lead& lead, const StopSignals& stop) const {
  const Symptom& symptom = lead.failure.symptom;
  bool seen = false;
  bool shown = false;
  for (const Finding& finding : report_.findings) {
    seen = seen || (!finding.known && contains(finding.seen_together, symptom));
    shown = shown || (!finding.known && shows(finding, symptom));
  }
  if (!seen && !shown) return true;
  return !stop.no_more_shrinking() &&
         (!shown || fruitless_cost_ < kFruitlessAllowance + fuzzing_cost_ / 3);
}

// The variant stays among the findings, so that failures like it need no shrinking.
bool Campaign::add_if_known(Job& job, const Finding& fresh) {
  const std::optional<size_t> entry = find_known(target_->domain, entries(), fresh, runner(job));
  if (!entry) return false;
  std::vector<Finding>& findings = report_.findings;
  Finding variant = findings[*entry];
  variant.symptoms.push_back(fresh.failure.symptom);
  variant.analysis = fresh.analysis;
  variant.failures = fresh.failures;
  findings.insert(findings.begin() + static_cast<int64_t>(entries_ + entry_of_variant_.size()),
                  std::move(variant));
  entry_of_variant_.push_back(*entry);
  return true;
}

void Campaign::review_known_list(Job& job, const StopSignals& stop,
                                 const std::function<void()>& on_change) {
  KnownReview review = review_known(*std::exchange(options_.known, nullptr), *target_, runner(job));
  report_.findings = std::move(review.standing);
  report_.fixed = std::move(review.fixed);
  entries_ = report_.findings.size();
  // An entry's own case may have begun to fail in another way too, or without one of its needs.
  for (size_t i = 0; i < entries_; ++i) {
    if (report_.findings[i].smallest.expect_error) continue;
    CaseOutcome outcome{-1, review.verdicts[i]};
    outcome.triage = triage(target_->domain, report_.findings, report_.findings[i].smallest,
                            outcome.verdict, runner(job));
    pursue(job, outcome, stop, on_change);
  }
}

TargetReport Campaign::finish() && {
  std::vector<Finding>& findings = report_.findings;
  for (const size_t entry : entry_of_variant_) {
    findings[entry].failures += findings[entries_].failures;
    findings.erase(findings.begin() + static_cast<int64_t>(entries_));
  }
  return std::move(report_);
}

void Campaign::pursue(Job& job, const CaseOutcome& outcome, const StopSignals& stop,
                      const std::function<void()>& on_change) {
  if (!outcome.triage.lead) return;
  std::vector<Finding>& findings = report_.findings;
  const Lead& first = *outcome.triage.lead;
  Symptoms shrunk;
  while (std::ssize(shrunk) < kMaxShrinksPerCase) {
    // Earlier leads of this round may have explained this one, or some of its symptoms.
    Verdict open = first.verdict;
    std::erase_if(open.failures, [&](const Failure& failure) {
      return contains(shrunk, failure.symptom) ||
             upstream_of(first.verdict, failure.symptom) != nullptr;
    });
    Triage again = stop.no_more_shrinking() && shrunk.empty()
                       ? Triage{{}, first}
                       : triage(target_->domain, findings, first.c, open, runner(job));
    if (shrunk.empty() && outcome.triage.joined.empty()) count(again.joined);
    if (!again.lead) return;
    if (!can_afford(*again.lead, stop)) {
      report_.tally.unexamined += shrunk.empty() ? 1 : 0;
      return;
    }
    // A known fault that is only half shrunk would look like a new one.
    const StopSignals never;
    const bool may_be_known = resembles_known(entries(), again.lead->failure.symptom);
    Investigation result = investigate(job, *target_, *again.lead, options_.timeout,
                                       (may_be_known ? never : stop).no_more_shrinking);
    if (!result.finding) {
      if (outcome.index >= 0) --report_.tally.failed;
      return;
    }
    const size_t before = findings.size();
    result.finding->first_case = outcome.index + 1;
    result.finding->failures = shrunk.empty() ? 1 : 0;
    shrunk.push_back(again.lead->failure.symptom);
    if (add_if_known(job, *result.finding)) continue;
    for (const Symptom& symptom : symptoms_of(first.verdict))
      result.finding->seen_together.push_back(symptom);
    add_finding(target_->domain, findings, std::move(*result.finding));
    findings.back().failures = std::max<int64_t>(findings.back().failures, 1);
    if (findings.size() <= before) fruitless_cost_ += result.cost;
    on_change();
  }
}

void Campaign::update_steering() {
  for (Finding& finding : report_.findings) {
    // A rare finding costs little, and steering from it would lose more than it saves.
    const bool frequent = finding.failures >= 16 && finding.failures * 50 >= next_index_;
    finding.established = finding.established || frequent ||
                          (kills_worker(finding.failure.symptom) && finding.failures > 1);
  }
}

void Campaign::run_round(std::span<Job> jobs, int64_t case_limit, const StopSignals& stop,
                         const std::function<void()>& on_change) {
  if (options_.known != nullptr) review_known_list(jobs.front(), stop, on_change);
  // Short rounds at first, so that a kernel that always hangs is known to before it is run often.
  // Long ones later, since at the end of each all jobs wait for the slowest case.
  const int64_t usual = std::clamp<int64_t>(next_index_ / 2, 1, kUsualRound);
  const int64_t length =
      std::min(std::clamp(next_index_ / 8, usual, kLongestRound), case_limit - next_index_);
  std::vector<std::optional<CaseOutcome>> slots;
  const std::vector<CaseId> ids = budget_.plan_round(options_.shard, next_index_, length);
  const int64_t compiled_before = target_->compiled->count();
  try {
    slots = trials().run(jobs, next_index_, ids, stop.no_more_cases);
  } catch (const InputError& error) {
    throw TargetError(fmt::format("{}: {}", target_->label, error.what()));
  }
  next_index_ += length;
  budget_.charge(target_->compiled->count() - compiled_before);

  std::vector<std::pair<std::pair<bool, int64_t>, const CaseOutcome*>> leads;
  for (const std::optional<CaseOutcome>& outcome : slots) {
    if (!outcome) continue;
    report_.tally.add(outcome->verdict, outcome->kinds, outcome->traits);
    fuzzing_cost_ += outcome->cost;
    count(outcome->triage.joined);
    // Clear failures on small cases shrink best.
    if (const auto& lead = outcome->triage.lead) {
      leads.push_back({{lead->failure.excess < kConvincingExcess, outcome->cost}, &*outcome});
    }
  }
  std::ranges::sort(leads);
  for (const auto& [rank, outcome] : leads) pursue(jobs.front(), *outcome, stop, on_change);
  update_steering();
}

}  // namespace kernfuzz
