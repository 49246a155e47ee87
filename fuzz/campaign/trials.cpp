#include "fuzz/campaign/trials.hpp"

#include <algorithm>
#include <atomic>
#include <bit>

#include "core/base/error.hpp"
#include "core/cases/fill.hpp"
#include "core/cases/schema.hpp"
#include "properties/declare/input_kinds.hpp"
#include "properties/generate/draw.hpp"

namespace kernfuzz {
namespace {

constexpr int64_t kCostlyCase = 100'000;
// A framework's code does not fit a core's caches beside ours, so both are far quicker when they
// take turns by the batch.
constexpr int64_t kBatchCases = 48;

/// One in `first` at the start. It doubles each time the run's length does, from `start` cases on.
int64_t period_at(int64_t index, int64_t first, int64_t start, int64_t last) {
  const auto doublings =
      static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(2 * index / start)));
  return std::clamp(first * doublings, first, last);
}

/// From one call to the next of the same footprint, a worker has no guard page to move.
auto footprint(const Case& c) {
  return std::tuple(c.tensors.size(), c.call.gradients.value_or(Names{}).size(),
                    main_input(c).values.size() * bytes_of(c.dtype));
}

}  // namespace

const Domain* Avoidance::domain_for(int64_t number) const {
  if (domains.empty()) return nullptr;
  const std::optional<Domain>& rest = domains[number % domains.size()];
  return rest ? &*rest : nullptr;
}

Verdict of_the_target(Verdict verdict) {
  std::erase_if(verdict.failures,
                [](const Failure& failure) { return failure.symptom.effect == Effect::removed; });
  return verdict;
}

// Together the properties cost a dozen runs, and each malformed call may cost a fork. Most faults
// of those kinds show on any case with some feature, so they get most of their tries early.
Checks properties_due(int64_t index, int64_t cost) {
  const bool is_cheap = cost < kCostlyCase;
  if (index % period_at(index, is_cheap ? 8 : 32, 1024, 32) != 3) return {};
  Checks names = rerun_properties();
  std::erase(names, Check::layout_independence);  // generated cases have every layout already
  // A bias shows on nearly any case that takes its code path.
  if (index % period_at(index, 8, 64, 256) != 3) std::erase(names, Check::unbiased);
  if (is_cheap && index % period_at(index, 64, 512, 1024) == 3)
    names.emplace_back(Check::validates);
  return names;
}

bool Trials::steer(const Domain& domain, Case& c, int64_t index) const {
  bool changed = false;
  Draw draw{rc::Random(split_mix(options_.seed, index))};
  const double fate = draw.fraction();
  for (const Finding& finding : findings_) {
    const bool restarts = costs_a_restart(finding.failure.symptom);
    // Some cases are left alone, since another fault may hide behind the same needs.
    if (!finding.established || fate < (restarts ? 1.0 / 64 : 1.0 / 4)) continue;
    // A call with a race is judged all the same, and a race's needs can be as broad as a pass.
    if (finding.failure.symptom.kind == "race") continue;
    Needs needs = finding.analysis.needs;
    if (!meets(domain, c, needs)) continue;
    // Cutting an axis to a handful would leave little to find.
    std::erase_if(needs, [](const Need& need) { return need.is_size() && need.at_least <= 16; });
    if (needs.empty() && restarts) needs = finding.analysis.needs;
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

Seconds Trials::patience_for(const Case& c) const {
  const bool may_hang = std::ranges::any_of(findings_, [&](const Finding& finding) {
    return finding.failure.symptom.check == Check::timeout && !finding.failure.symptom.during &&
           !finding.flaky && !c.expect_error && meets(target_.domain, c, finding.analysis.needs);
  });
  return options_.timeout * (may_hang ? kHangPatience : 1);
}

bool Trials::is_familiar(const Case& c, const Symptom& symptom) const {
  return std::ranges::any_of(findings_, [&](const Finding& finding) {
    // A familiar mistake is not tried again, and a run that may yet be green must try them all.
    if (finding.known && symptom.check == Check::validates) return false;
    return !finding.flaky && may_explain(target_.domain, finding, c, {symptom});
  });
}

Tester Trials::tester(Job& job, const Symptoms& expected) const {
  return side_failures_.watch(options_.baseline != nullptr
                                  ? options_.baseline->tester(job)
                                  : tester_for(job, target_, options_.timeout),
                              expected, findings_);
}

Tester Trials::brisk_tester(Job& job, const Verdict& verdict) const {
  Tester brisk = tester(job, verdict.symptoms());
  brisk.examine = [this, full = brisk.examine](const Case& c, const Checks& properties,
                                               Seconds timeout) {
    return full(c, properties, std::min(timeout, patience_for(c)));
  };
  return brisk;
}

void Trials::confirm_hangs(Job& job, Triage& triage) const {
  std::erase_if(triage.unexplained, [&](const FailingCase& failing) {
    const Symptom& symptom = failing.failure.symptom;
    const auto is_like_it = [&](const Finding& finding) {
      return !finding.flaky && lists(finding, symptom);
    };
    if (symptom.check != Check::timeout || (patience_for(failing.c) == options_.timeout &&
                                            std::ranges::none_of(findings_, is_like_it)))
      return false;
    // If it returns well within the little patience now, that was not what it lacked.
    const auto start = Clock::now();
    return tester(job, {symptom}).run(failing.c, symptom.properties()).find(symptom) == nullptr &&
           (patience_for(failing.c) < options_.timeout ||
            Clock::now() - start > options_.timeout * kHangPatience / 2);
  });
}

Triage Trials::triage_again(Job& job, const FailingCase& failing) const {
  Triage again = triage(brisk_tester(job, failing.verdict), findings_, failing);
  confirm_hangs(job, again);
  return again;
}

std::optional<Case> Trials::case_avoiding_refusals(CaseId id) const {
  // Some cases are left alone, so that a wrong guess at the cause of refusals is corrected.
  constexpr uint64_t kOneLeftAloneIn = 8;
  const Domain* rest = avoidance_.domain_for(id.number);
  if (rest == nullptr || split_mix(0, id.number) % kOneLeftAloneIn == 0) return std::nullopt;
  try {
    return case_of(*rest, options_.inputs, options_.seed, id);
  } catch (const InputError&) {
    return std::nullopt;  // so little is left that the generator did not hit it
  }
}

Trials::Trial Trials::draw(Job& job, int64_t index, CaseId id) const {
  const Domain& domain = domain_for(target_, options_, id.number);
  std::optional<Case> avoiding = case_avoiding_refusals(id);
  const bool avoids_refusals = avoiding.has_value();
  Case c = guide_ != nullptr ? guide_->next(job)
           : avoiding        ? std::move(*avoiding)
                             : case_of(domain, options_.inputs, options_.seed, id);
  const bool steered = steer(domain, c, options_.shard.number_of(index));
  const int64_t cost = cost_of(c, {});
  // A kernel's choice of path depends on the batch mostly at a model's sizes.
  return {index,
          std::move(c),
          steered,
          cost,
          id.purpose == Purpose::model_like ? Checks{Check::batch_invariant}
                                            : properties_due(options_.shard.number_of(index), cost),
          false,
          avoids_refusals};
}

// A guide learns from each case before it chooses the next. On a device, a round trip is the least
// of a call's cost.
bool Trials::can_wait_for_batch(const Case& c) const {
  return guide_ == nullptr && options_.baseline == nullptr &&
         target_.device.kind == DeviceKind::cpu && suits_a_batch(c) &&
         patience_for(c) == options_.timeout;
}

// If the generator overshot, such input was not asked for, so its results neither pass nor fail.
Verdict Trials::as_asked(Verdict verdict) const {
  if (!verdict.extreme.empty() && options_.inputs == Inputs::ordinary) {
    std::erase_if(verdict.failures, [](const Failure& failure) {
      return is_of_values(failure.symptom.check) || failure.symptom.check == Check::refused;
    });
    verdict.ill_conditioned = verdict.elements;
    verdict.worst_share = 0;
  }
  return verdict;
}

CaseOutcome Trials::conclude(Job& job, const Trial& trial, Verdict verdict,
                             std::span<const Removal> tried, const StopSignals& stop) const {
  // Only a lost worker adds to the cost.
  CaseOutcome outcome{.index = trial.index,
                      .cost = verdict.failures.empty() ? trial.cost : cost_of(trial.c, verdict)};
  if (options_.count_conditions && verdict.refusal.empty() && !trial.c.expect_error)
    outcome.kinds = kinds_of(target_.domain, trial.c);
  outcome.traits = traits_of(target_, trial.c, verdict);
  outcome.traits.avoids_refusals = trial.avoids_refusals;
  if (avoidance_.is_learning && !trial.c.expect_error && !verdict.over_limit)
    outcome.refusal_causes = possible_refusal_causes(target_.domain, trial.c);
  if (!verdict.failures.empty()) {
    const std::span<const Finding> findings(findings_.data(),
                                            stop.no_more_calls() ? 0 : findings_.size());
    outcome.triage = triage(brisk_tester(job, verdict), findings, trial.c, verdict, tried);
    const auto is_known = [&](size_t i) { return findings_[i].known.has_value(); };
    if (std::ranges::none_of(outcome.triage.joined, is_known) &&
        worst_failures_.wants(trial.c, verdict))
      outcome.bad_case = std::make_shared<Case>(trial.c);
  }
  if (const auto& other = verdict.other_failing_case; other && !stop.no_more_calls()) {
    const Verdict seen = as_asked(run_first(job, {-1, *other, true}, stop));
    for (FailingCase& failing :
         triage(brisk_tester(job, seen), findings_, *other, seen).unexplained)
      outcome.triage.unexplained.push_back(std::move(failing));
  }
  outcome.verdict = std::move(verdict);
  return outcome;
}

Verdict Trials::run_first(Job& job, const Trial& trial, const StopSignals& stop) const {
  const Familiar familiar = std::bind_front(&Trials::is_familiar, this);
  const FirstRun run{trial.index, trial.c, trial.properties, patience_for(trial.c), trial.is_saved};
  if (options_.baseline != nullptr) return options_.baseline->try_case(job, run, familiar, stop);
  std::optional<Trace> trace;
  Subject subject = job.subject(target_, run.patience);
  if (guide_ != nullptr) keep_trace(subject, job, target_, trace);
  subject.is_familiar = familiar;
  subject.stop = stop.no_more_shrinking;
  Verdict verdict = examine_target(target_, subject, trial.c, trial.properties);
  if (guide_ != nullptr && !trial.steered) guide_->learn(job, trial.c, as_asked(verdict), trace);
  return verdict;
}

CaseOutcome Trials::try_alone(Job& job, const Trial& trial, const StopSignals& stop) const {
  Verdict verdict = run_first(job, trial, stop);
  return conclude(job, trial, trial.is_saved ? std::move(verdict) : as_asked(std::move(verdict)),
                  {}, stop);
}

CaseOutcome Trials::try_again(Job& job, const FailingCase& failing, const StopSignals& stop) const {
  return try_alone(job, {-1, failing.c, true, 0, failing.failure.symptom.properties()}, stop);
}

std::vector<Verdict> Trials::examine_together(Job& job, std::span<const Case* const> cases,
                                              const std::function<Checks(size_t)>& properties,
                                              const std::function<bool()>& stop) const {
  std::vector<Case> called;
  called.reserve(cases.size());
  for (const Case* c : cases) called.push_back(target_.domain.as_called(*c));
  const std::vector<Reply> replies = job.call_all(target_, called, options_.timeout, stop);
  Subject subject = job.subject(target_, options_.timeout);
  subject.is_familiar = std::bind_front(&Trials::is_familiar, this);
  subject.stop = stop;
  std::vector<Verdict> verdicts;
  verdicts.reserve(replies.size());
  for (size_t i = 0; i < replies.size(); ++i) {
    verdicts.push_back(examine_reply(target_.domain, subject, *cases[i], called[i], replies[i],
                                     stop() ? Checks{} : properties(i)));
  }
  return verdicts;
}

void Trials::try_removals(Job& job, std::span<std::vector<Removal>> lists,
                          const std::function<bool()>& stop) const {
  std::vector<Removal*> all;
  for (std::vector<Removal>& list : lists) {
    std::erase_if(list,
                  [&](const Removal& removal) { return !can_wait_for_batch(removal.changed); });
    for (Removal& removal : list) all.push_back(&removal);
  }
  std::ranges::stable_sort(all, {}, [](const Removal* one) { return footprint(one->changed); });
  std::vector<const Case*> cases(all.size());
  std::ranges::transform(all, cases.begin(), [](const Removal* one) { return &one->changed; });
  std::vector<Verdict> verdicts =
      examine_together(job, cases, [](size_t) { return Checks{}; }, stop);
  for (size_t i = 0; i < verdicts.size(); ++i) all[i]->verdict = std::move(verdicts[i]);
  if (verdicts.size() < all.size()) std::ranges::fill(lists, std::vector<Removal>{});
}

std::vector<CaseOutcome> Trials::try_together(Job& job, std::span<Trial> trials,
                                              const StopSignals& stop) const {
  std::ranges::stable_sort(trials, {}, [](const Trial& trial) { return footprint(trial.c); });
  std::vector<const Case*> cases(trials.size());
  std::ranges::transform(trials, cases.begin(), [](const Trial& trial) { return &trial.c; });
  std::vector<Verdict> verdicts = examine_together(
      job, cases, [&](size_t i) { return trials[i].properties; }, stop.no_more_cases);
  std::vector<std::vector<Removal>> removals(verdicts.size());
  for (size_t i = 0; i < verdicts.size(); ++i) {
    verdicts[i] = as_asked(std::move(verdicts[i]));
    removals[i] = first_removals(target_.domain, findings_, *cases[i], verdicts[i]);
  }
  try_removals(job, removals, stop.no_more_cases);
  std::vector<CaseOutcome> outcomes;
  outcomes.reserve(verdicts.size());
  for (size_t i = 0; i < verdicts.size(); ++i)
    outcomes.push_back(conclude(job, trials[i], std::move(verdicts[i]), removals[i], stop));
  return outcomes;
}

std::vector<std::optional<CaseOutcome>> Trials::run(std::span<Job> jobs, int64_t first,
                                                    std::span<const CaseId> ids,
                                                    const StopSignals& stop) const {
  const int64_t count = std::ssize(ids);
  std::vector<std::optional<CaseOutcome>> outcomes(count);
  std::atomic<int64_t> next = 0;
  in_parallel(jobs, std::min(std::ssize(jobs), count), [&](Job& job, int64_t /*turn*/) {
    std::vector<Trial> waiting;
    const auto try_waiting = [&] {
      for (CaseOutcome& outcome : try_together(job, waiting, stop))
        outcomes[outcome.index - first] = std::move(outcome);
      waiting.clear();
    };
    for (int64_t i = next++; i < count && !stop.no_more_cases(); i = next++) {
      Trial trial = draw(job, first + i, ids[i]);
      if (can_wait_for_batch(trial.c)) {
        waiting.push_back(std::move(trial));
      } else {
        outcomes[i] = try_alone(job, trial, stop);
      }
      // Batches get shorter as the round ends, so that no job waits long for another's.
      const int64_t held = std::ssize(waiting);
      if (held == kBatchCases || 2 * held * (std::ssize(jobs) - 1) >= count - next) try_waiting();
    }
    try_waiting();
  });
  return outcomes;
}

std::vector<std::optional<CaseOutcome>> Trials::run_given(std::span<Job> jobs, int64_t first,
                                                          std::span<const GivenCase> cases,
                                                          const StopSignals& stop) const {
  std::vector<std::optional<CaseOutcome>> outcomes(cases.size());
  in_parallel(jobs, std::ssize(cases), [&](Job& job, int64_t i) {
    if (stop.no_more_cases()) return;
    const auto& [c, properties, is_saved] = cases[i];
    outcomes[i] = try_alone(job, {first + i, c, true, cost_of(c, {}), properties, is_saved}, stop);
  });
  return outcomes;
}

}  // namespace kernfuzz
