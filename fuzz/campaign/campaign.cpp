#include "fuzz/campaign/campaign.hpp"

#include <algorithm>
#include <deque>
#include <utility>

#include "core/base/error.hpp"
#include "core/base/lists.hpp"
#include "core/cases/fill.hpp"
#include "fuzz/findings/growth.hpp"
#include "fuzz/findings/investigate.hpp"
#include "fuzz/findings/known.hpp"

namespace kernfuzz {
namespace {

constexpr int64_t kUsualRound = 256;
constexpr int64_t kLongestRound = 2048;
// Shrinks that lead back to earlier findings may cost this, plus a third of what fuzzing has.
constexpr int64_t kFruitlessAllowance = 100'000'000;
// A kernel that corrupts memory fails one check at ever new sizes, and the later ones tell no more.
constexpr int64_t kFruitfulFindingsOfOneCheck = 4;
constexpr int kMostSidePasses = 16;

}  // namespace

Campaign::Campaign(const Target& target, CampaignOptions options, Guide* guide)
    : target_(&target), options_(std::move(options)), guide_(guide), report_{&target} {
  if (options_.count_conditions) report_.tally.reached.emplace();
  if (options_.known != nullptr) check_known_list(*options_.known, target);
}

Trials Campaign::trials() const {
  return {*target_, options_, report_, avoidance_, *side_failures_, guide_};
}

// A failure that is left unexamined must never be what keeps a run green, so a known finding does
// not make one familiar.
bool Campaign::can_afford(const FailingCase& failing, const StopSignals& stop) const {
  const bool is_familiar = std::ranges::any_of(report_.findings, [&](const Finding& finding) {
    return !finding.known && !finding.flaky && lists(finding, failing.failure.symptom) &&
           (failing.least_error == 0 || finding.least_error > 0);
  });
  return !is_familiar ||
         (!stop.no_more_shrinking() && fruitless_cost_ < kFruitlessAllowance + fuzzing_cost_ / 3);
}

bool Campaign::add_failing_case(Job& job, const FailingCase& failing, int64_t failures,
                                const StopSignals& stop) {
  std::vector<Finding>& findings = report_.findings;
  const Tester tester = trials().tester(job, failing.verdict.symptoms());
  // A known fault that is only half shrunk would look like a new one, so it gets all the time.
  const bool may_be_known = resembles_known(findings, failing.failure);
  auto [finding, cost] =
      investigate(tester, failing, may_be_known ? stop.no_more_calls : stop.no_more_shrinking);
  if (may_be_known && finding.cut_short) {
    ++report_.tally.unexamined;
    add_once(report_.untested, "there was no time to tell whether a failure of " + target_->label +
                                   " is a known one");
    return false;
  }
  if (const std::optional<size_t> entry = find_known(tester, findings, finding)) {
    findings[*entry].failures += failures;
    findings[*entry].variants.push_back(finding);  // so that failures like it need no shrinking
    return false;
  }
  const size_t before = findings.size();
  const int64_t alike = std::ranges::count_if(findings, [&](const Finding& other) {
    return !other.known && other.failure.symptom.check == failing.failure.symptom.check;
  });
  finding.first_case = report_.tally.cases();
  finding.failures = failures;
  add_finding(tester.domain_of(failing.failure.symptom), findings, std::move(finding));
  findings.back().failures = std::max<int64_t>(findings.back().failures, 1);
  if (findings.size() <= before || alike >= kFruitfulFindingsOfOneCheck) fruitless_cost_ += cost;
  return true;
}

void Campaign::pursue(Job& job, const CaseOutcome& outcome, const StopSignals& stop,
                      const std::function<void()>& on_change) {
  std::deque<FailingCase> open(outcome.triage.unexplained.begin(),
                               outcome.triage.unexplained.end());
  Symptoms shrunk;
  bool counted = !outcome.triage.joined.empty() || outcome.index < 0;
  for (; !open.empty(); open.pop_front()) {
    if (contains(shrunk, open.front().failure.symptom)) continue;
    // Earlier failures of this round may have explained this one.
    const bool may_be_known = resembles_known(report_.findings, open.front().failure);
    Triage again = (may_be_known ? stop.no_more_calls : stop.no_more_shrinking)()
                       ? Triage{{}, {open.front()}}
                       : trials().triage_again(job, open.front());
    if (!again.joined.empty() && !std::exchange(counted, true))
      ++report_.findings[again.joined.front()].failures;
    // Each symptom is shrunk once, or two that bring each other out would take turns for ever.
    std::erase_if(again.unexplained, [&](const FailingCase& failing) {
      return contains(shrunk, failing.failure.symptom);
    });
    if (again.unexplained.empty()) continue;
    open.insert(open.end(), again.unexplained.begin() + 1, again.unexplained.end());
    const FailingCase& failing = again.unexplained.front();
    shrunk.push_back(failing.failure.symptom);
    const int64_t failures = std::exchange(counted, true) ? 0 : 1;
    if (!can_afford(failing, stop)) {
      report_.tally.unexamined += failures;
    } else if (add_failing_case(job, failing, failures, stop)) {
      int64_t& first_case = report_.findings.back().first_case;
      first_case = std::min(first_case, std::max<int64_t>(outcome.index, 0) + 1);
      on_change();
    }
  }
}

void Campaign::pursue_side_failures(Job& job, std::vector<SideFailure> failures,
                                    const StopSignals& stop,
                                    const std::function<void()>& on_change) {
  // Following one up takes experiments, which may meet more.
  for (int pass = 0; !failures.empty(); ++pass, failures = side_failures_->take()) {
    for (const auto& [failing, repeats] : failures) {
      if (any_fails_the_run(report_.findings)) return;
      if (pass == kMostSidePasses) {
        add_once(report_.untested,
                 "experiments on " + target_->label +
                     " kept meeting further failures, and not all were followed up");
        return;
      }
      // A baseline must tell whether the patch is to blame.
      const bool is_open = repeats && options_.baseline != nullptr;
      pursue(job,
             is_open ? trials().try_again(job, failing, stop)
                     : CaseOutcome{.index = -1, .triage = {{}, {failing}}},
             stop, on_change);
    }
  }
}

void Campaign::review_known_list(Job& job, const StopSignals& stop,
                                 const std::function<void()>& on_change) {
  // Until their cases have run, the entries are taken at their word.
  std::vector<Finding> listed;
  for (const KnownEntry& entry : *options_.known) {
    if (concerns(entry, *target_)) listed.push_back(as_listed(entry));
  }
  const Tester tester =
      side_failures_->watch(tester_for(job, *target_, options_.timeout), {}, listed);
  KnownReview review =
      review_known(*std::exchange(options_.known, nullptr), *target_, tester, stop.no_more_calls);
  report_.findings = std::move(review.standing);
  report_.fixed = std::move(review.fixed);
  std::ranges::move(review.untested, std::back_inserter(report_.untested));
  std::ranges::move(review.notes, std::back_inserter(report_.notes));
  for (const auto& [c, verdict] : review.failing) {
    if (stop.no_more_calls()) {
      add_once(report_.untested, "there was no time to tell whether the known cases of " +
                                     target_->label + " fail only as they are listed");
      break;
    }
    const Triage result =
        triage(trials().tester(job, verdict.symptoms()), report_.findings, c, verdict);
    pursue(job, {.index = -1, .triage = result}, stop, on_change);
  }
}

void Campaign::update_steering(Job& job, const StopSignals& stop) {
  for (Finding& finding : report_.findings) {
    const Symptom& symptom = finding.failure.symptom;
    // A rare finding costs little, and steering from it would lose more than it saves. Of two
    // kernels, the faults that they share are where a patch is most likely to matter.
    const bool frequent = finding.failures >= 16 && finding.failures * 50 >= next_index_ &&
                          symptom.effect == Effect::none;
    finding.established =
        finding.established || frequent || (costs_a_restart(symptom) && finding.failures > 1);
    // Its measure keeps it from taking the failures of a rarer and worse fault for its own.
    if (frequent && !finding.known && !finding.behaviour && finding.failure.error > 0)
      finding.behaviour = measure(trials().tester(job, {}), finding, stop.no_more_cases);
  }
}

// Of two kernels, a refusal by one is a failure, and must not be avoided.
void Campaign::learn_from_refusals(std::span<const CaseOutcome> outcomes) {
  constexpr int64_t kTooFewToMatter = 50;  // one refusal in so many cases
  const Tally& tally = report_.tally;
  avoidance_.is_learning = avoidance_.is_learning ||
                           (guide_ == nullptr && options_.baseline == nullptr &&
                            (tally.refused - tally.over_limit) * kTooFewToMatter > tally.cases());
  if (!avoidance_.is_learning) return;
  for (const CaseOutcome& outcome : outcomes) {
    if (outcome.refusal_causes)
      refusals_.add(*outcome.refusal_causes, !outcome.verdict.refusal.empty());
  }
  RefusalCauses causes = refusals_.always_refused();
  if (causes == avoidance_.causes) return;
  avoidance_ = {true, std::move(causes)};
  report_.avoided.clear();
  if (avoidance_.causes.empty()) return;
  for (int64_t i = 0; i < std::max<int64_t>(std::ssize(options_.aimed), 1); ++i)
    avoidance_.domains.push_back(avoiding(domain_for(*target_, options_, i), avoidance_.causes));
  if (std::ranges::none_of(avoidance_.domains, &std::optional<Domain>::has_value)) return;
  for (const RefusalCause& cause : avoidance_.causes)
    report_.avoided.push_back(refusal_phrase(target_->domain, cause));
}

void Campaign::look_for_thresholds(Job& job, const StopSignals& stop) {
  if (guide_ != nullptr || !is_search_due(next_index_, searched_at_)) return;
  searched_at_ = next_index_;
  const int64_t number = options_.shard.number_of(next_index_);
  const Domain* narrower = avoidance_.domain_for(number);
  ThresholdSearch search = search_thresholds(
      job, *target_, narrower != nullptr ? *narrower : domain_for(*target_, options_, number),
      split_mix(options_.seed, number), options_.timeout, stop.no_more_cases);
  report_.thresholds.insert(search.thresholds.begin(), search.thresholds.end());
  queued_ = std::move(search.cases);
  for (const FailedProbe& probe : search.failures) follow_up(job, probe, stop);
}

// The run may end before the queue does, and a failure may never show again, so each is kept too.
void Campaign::follow_up(Job& job, const FailedProbe& probe, const StopSignals& stop) {
  const Verdict first = trials().as_asked(probe.verdict);
  if (first.failures.empty()) return;
  const bool has_time = !stop.no_more_calls();
  if (!has_time && options_.baseline != nullptr) {
    add_once(report_.untested,
             "there was no time to run the old kernel on a case that " + target_->label + " fails");
    return;
  }
  const Verdict second =
      has_time ? trials().as_asked(job.run(*target_, probe.c, options_.timeout)) : Verdict{};
  if (!second.failures.empty()) queued_.push_back({probe.c});
  const auto keep = [&](const Verdict& verdict, Failure failure, bool repeats) {
    if (verdict.upstream_of(failure.symptom) != nullptr) return;
    const bool is_paired = options_.baseline != nullptr;
    if (is_paired) failure.symptom.effect = Effect::added;
    probe_failures_.push_back(
        {{probe.c, is_paired ? Verdict{{failure}} : verdict, failure}, repeats});
  };
  for (const Failure& failure : first.failures)
    keep(first, failure, second.find(failure.symptom) != nullptr);
  for (const Failure& failure : second.failures) {
    if (first.find(failure.symptom) == nullptr) keep(second, failure, false);
  }
}

std::vector<std::optional<CaseOutcome>> Campaign::run_next(std::span<Job> jobs, int64_t most,
                                                           const StopSignals& stop) {
  look_for_thresholds(jobs.front(), stop);
  const int64_t first = next_index_;
  if (!queued_.empty()) {
    const int64_t count = std::min(most, std::ssize(queued_));
    auto slots = trials().run_given(jobs, first, std::span(queued_).first(count), stop);
    queued_.erase(queued_.begin(), queued_.begin() + count);
    next_index_ += count;
    return slots;
  }
  const std::vector<CaseId> ids = budget_.plan_round(options_.shard, first, most);
  const int64_t compiled_before = target_->compiled->count();
  auto slots = trials().run(jobs, first, ids, stop);
  budget_.charge(target_->compiled->count() - compiled_before);
  next_index_ += most;
  return slots;
}

std::vector<CaseOutcome> Campaign::conclude_round(Job& job,
                                                  std::vector<std::optional<CaseOutcome>> slots,
                                                  const StopSignals& stop,
                                                  const std::function<void()>& on_change) {
  std::vector<CaseOutcome> outcomes;
  outcomes.reserve(slots.size());
  for (std::optional<CaseOutcome>& slot : slots) {
    if (slot) outcomes.push_back(std::move(*slot));
  }
  std::vector<std::pair<std::pair<bool, int64_t>, const CaseOutcome*>> with_leads;
  for (const CaseOutcome& outcome : outcomes) {
    report_.tally.add(of_the_target(outcome.verdict), outcome.kinds, outcome.traits);
    fuzzing_cost_ += outcome.cost;
    if (outcome.bad_case) report_.worst_failures.add(outcome.bad_case, outcome.verdict);
    for (const size_t i : outcome.triage.joined) ++report_.findings[i].failures;
    if (outcome.triage.unexplained.empty()) continue;
    // Clear failures on small cases shrink best.
    const bool is_faint = outcome.triage.unexplained.front().failure.excess < kConvincingExcess;
    with_leads.push_back({{is_faint, outcome.cost}, &outcome});
  }
  std::ranges::sort(with_leads);
  for (const auto& [rank, outcome] : with_leads) pursue(job, *outcome, stop, on_change);
  pursue_side_failures(job, std::exchange(probe_failures_, {}), stop, on_change);
  pursue_side_failures(job, side_failures_->take(), stop, on_change);
  update_steering(job, stop);
  learn_from_refusals(outcomes);
  return outcomes;
}

std::vector<CaseOutcome> Campaign::run_round(std::span<Job> jobs, int64_t case_limit,
                                             const StopSignals& stop,
                                             const std::function<void()>& on_change) {
  if (options_.known != nullptr) review_known_list(jobs.front(), stop, on_change);
  // Short rounds at first, so that a kernel that always hangs is known to before it is run often.
  // Long ones later, since at the end of each all jobs wait for the slowest case.
  const int64_t usual = std::clamp<int64_t>(next_index_ / 2, 1, kUsualRound);
  const int64_t length =
      std::min(std::clamp(next_index_ / 8, usual, kLongestRound), case_limit - next_index_);
  std::vector<std::optional<CaseOutcome>> slots;
  try {
    slots = run_next(jobs, length, stop);
  } catch (const InputError& error) {
    throw TargetError(fmt::format("{}: {}", target_->label, error.what()));
  }
  return conclude_round(jobs.front(), std::move(slots), stop, on_change);
}

std::vector<CaseOutcome> Campaign::run_given(std::span<Job> jobs, std::span<const GivenCase> cases,
                                             const StopSignals& stop,
                                             const std::function<void()>& on_change) {
  return conclude_round(jobs.front(), trials().run_given(jobs, 0, cases, stop), stop, on_change);
}

}  // namespace kernfuzz
