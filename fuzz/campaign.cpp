#include "fuzz/campaign.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "cases/error.hpp"
#include "cases/fill.hpp"
#include "fuzz/investigate.hpp"
#include "fuzz/known.hpp"
#include "properties/draw.hpp"
#include "properties/input_kinds.hpp"

namespace kernfuzz {
namespace {

constexpr int64_t kUsualRound = 256;
constexpr int64_t kLongestRound = 2048;
constexpr int64_t kCostlyCase = 100'000;
constexpr int kMaxShrinksPerCase = 8;
// Shrinks that lead back to known findings may cost this, plus a third of what fuzzing has.
constexpr int64_t kFruitlessAllowance = 100'000'000;

bool restarts_worker(const Finding& finding) { return kills_worker(finding.failure.symptom); }

/// One in `first` at the start. It doubles each time the run's length does, from `start` cases on.
int64_t period_at(int64_t index, int64_t first, int64_t start, int64_t last) {
  const auto doublings =
      static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(2 * index / start)));
  return std::clamp(first * doublings, first, last);
}

// Together the properties cost a dozen runs, and each malformed call may cost a fork. Most faults
// of those kinds show on any case with some feature, so they get most of their tries early.
Names properties_for(int64_t index, int64_t cost) {
  const bool is_cheap = cost < kCostlyCase;
  if (index % period_at(index, is_cheap ? 8 : 32, 1024, 32) != 3) return {};
  Names names = rerun_properties();
  std::erase(names, "layout_independence");  // generated cases have every layout already
  if (is_cheap && index % period_at(index, 64, 512, 1024) == 3) names.emplace_back(kValidates);
  return names;
}

}  // namespace

Campaign::Campaign(const Target& target, CampaignOptions options, Guide* guide)
    : target_(&target), options_(std::move(options)), guide_(guide), report_{&target} {
  if (options_.count_conditions) report_.tally.reached.emplace();
  if (options_.known != nullptr) check_known_list(*options_.known, target);
}

bool Campaign::steer(const Domain& domain, Case& c, int64_t index) const {
  bool changed = false;
  Draw draw{rc::Random(split_mix(options_.seed, index))};
  const double fate = draw.fraction();
  for (const Finding& finding : report_.findings) {
    // Some cases are left alone, since another fault may hide behind the same needs.
    if (!finding.established || fate < (restarts_worker(finding) ? 1.0 / 64 : 1.0 / 4)) continue;
    Needs needs = finding.analysis.needs;
    if (!meets(domain, c, needs)) continue;
    // Cutting an axis to a handful would leave little to find.
    std::erase_if(needs, [](const Need& need) { return need.is_size() && need.at_least <= 16; });
    if (needs.empty() && restarts_worker(finding)) needs = finding.analysis.needs;
    // The domain may not let a need be removed, and then the next is tried.
    const int64_t count = std::ssize(needs);
    const int64_t first = count > 0 ? draw.between(0, count - 1) : 0;
    for (int64_t i = 0; i < count; ++i) {
      std::optional<Case> steered = without(domain, c, needs[(first + i) % count]);
      if (!steered) continue;
      c = std::move(*steered);
      changed = true;
      break;
    }
  }
  return changed;
}

Seconds Campaign::patience_for(const Case& c) const {
  const bool may_hang = std::ranges::any_of(report_.findings, [&](const Finding& finding) {
    return finding.failure.symptom.check == "timeout" && !c.expect_error &&
           meets(target_->domain, c, finding.analysis.needs);
  });
  return options_.timeout * (may_hang ? kHangPatience : 1);
}

bool Campaign::is_familiar(const Case& c, const Symptom& symptom) const {
  return std::ranges::any_of(report_.findings, [&](const Finding& finding) {
    return !finding.flaky && shows(finding, symptom) &&
           meets(target_->domain, c, finding.analysis.needs);
  });
}

Runner Campaign::runner(Job& job) const {
  return [this, &job](const Case& c, const Names& properties) {
    return job.run(*target_, c, patience_for(c), properties);
  };
}

Campaign::Outcome Campaign::try_case(Job& job, int64_t index, CaseId id) const {
  const int64_t number = options_.shard.number_of(index);
  const std::vector<Domain>& aimed = options_.aimed;
  const Domain& domain = aimed.empty() ? target_->domain : aimed[id.number % aimed.size()];
  Case c =
      guide_ != nullptr ? guide_->next(job) : case_of(domain, options_.inputs, options_.seed, id);
  const bool steered = steer(domain, c, number);
  Outcome outcome{.index = index, .cost = cost_of(c, {})};
  Verdict& verdict = outcome.verdict;
  std::optional<Trace> trace;
  verdict = job.run_traced(*target_, c, patience_for(c), properties_for(number, outcome.cost),
                           trace, std::bind_front(&Campaign::is_familiar, this));
  // Only a lost worker adds to the cost.
  if (!verdict.failures.empty()) outcome.cost = cost_of(c, verdict);
  if (!verdict.extreme.empty() && options_.inputs == Inputs::ordinary) {
    // The generator overshot. Such input was not asked for, so it neither passes nor fails.
    verdict.failures.clear();
    verdict.ill_conditioned = verdict.elements;
    verdict.worst_share = 0;
  }
  if (guide_ != nullptr && !steered) guide_->learn(job, c, verdict, trace);
  if (options_.count_conditions) outcome.kinds = kinds_of(target_->domain, c);
  outcome.triage = triage(target_->domain, report_.findings, c, verdict, runner(job));
  return outcome;
}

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
    Outcome outcome{-1, review.verdicts[i]};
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

void Campaign::pursue(Job& job, const Outcome& outcome, const StopSignals& stop,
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
    finding.established =
        finding.established || frequent || (restarts_worker(finding) && finding.failures > 1);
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
  std::vector<std::optional<Outcome>> slots(length);
  const std::vector<CaseId> ids = budget_.plan_round(options_.shard, next_index_, length);
  const int64_t compiled_before = target_->compiled->count();
  try {
    in_parallel(jobs, length, [&](Job& job, int64_t i) {
      if (!stop.no_more_cases()) slots[i] = try_case(job, next_index_ + i, ids[i]);
    });
  } catch (const InputError& error) {
    throw TargetError(fmt::format("{}: {}", target_->label, error.what()));
  }
  next_index_ += length;
  budget_.charge(target_->compiled->count() - compiled_before);

  std::vector<std::pair<std::pair<bool, int64_t>, const Outcome*>> leads;
  for (const std::optional<Outcome>& outcome : slots) {
    if (!outcome) continue;
    report_.tally.add(outcome->verdict, outcome->kinds);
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
