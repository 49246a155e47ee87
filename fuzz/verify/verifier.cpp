#include "fuzz/verify/verifier.hpp"

#include <algorithm>
#include <utility>

#include "core/base/error.hpp"
#include "core/cases/case_file.hpp"
#include "core/cases/fill.hpp"
#include "fuzz/findings/investigate.hpp"
#include "fuzz/verify/coverage_guide.hpp"
#include "fuzz/verify/old_kernel.hpp"
#include "fuzz/verify/probes.hpp"
#include "fuzz/verify/survival.hpp"
#include "properties/generate/mutate.hpp"

namespace kernfuzz {
namespace {

// Probes and guided cases learn from one round for the next.
constexpr int64_t kLongestPairRound = 256;
// However short the time, this many cases are generated.
constexpr int64_t kOwedCases = 16;
// For telling what the findings amount to, once the time is up.
constexpr Seconds kTimeToSort{5};
constexpr int kMostLastPasses = 16;

CaseChange change_of(const Verdict& verdict, const PairVerdict& both) {
  const auto has = [&](Effect effect) {
    return std::ranges::any_of(verdict.symptoms(),
                               [&](const Symptom& symptom) { return symptom.effect == effect; });
  };
  if (!verdict.refusal.empty())
    return has(Effect::added) ? CaseChange::newly_refused : CaseChange::not_judged;
  if (has(Effect::added)) return CaseChange::newly_failing;
  if (has(Effect::shared) || has(Effect::moved)) return CaseChange::still_failing;
  if (!both.before.refusal.empty()) return CaseChange::newly_taken;
  return has(Effect::removed) ? CaseChange::fixed : CaseChange::still_passing;
}

/// Cases of the old declaration find new refusals, and those of the new one test what it adds.
std::vector<Domain> domains_in_turn(const Kernels& kernels, std::span<const Domain> aimed) {
  std::vector<Domain> domains;
  for (size_t i = 0; i < std::max<size_t>(aimed.size(), 2); ++i) {
    if (!aimed.empty()) domains.push_back(aimed[i % aimed.size()]);
    domains.push_back(i % 2 == 0 ? kernels.before.domain : kernels.after.domain);
  }
  return domains;
}

/// A campaign on the patched kernel, with the old one as its baseline. It chooses what runs when.
class Verifier {
 public:
  Verifier(const Kernels& kernels, std::span<Job> old_jobs, std::span<Job> jobs,
           const VerifyOptions& options, const StopSignals& stop)
      : before_(kernels.before),
        after_(kernels.after),
        jobs_(jobs),
        options_(options),
        stop_(stop),
        old_(before_, after_, kernels.traced, old_jobs, jobs, options.timeout),
        campaign_(after_, {.seed = options.seed,
                           .timeout = options.timeout,
                           .count_conditions = options.count_kinds,
                           .aimed = domains_in_turn(kernels, options.aimed),
                           .baseline = &old_}) {
    result_.seed = options.seed;
    for (TargetReport* report : {&result_.refused, &result_.surviving, &result_.shared})
      report->target = &after_;
    result_.fixed.target = &before_;
  }

  void replay(const Path& path, bool claimed) {
    const CaseFile file = read_case_file(path);
    const Case& c = file.content;
    if (c.op != before_.domain.declaration().op && !claimed) return;
    // Together the properties cost a dozen runs, which for a case of a model's size is a minute.
    Checks properties = rerun_properties();
    if (bulk_of(c) > 1 && !claimed) {
      std::erase_if(properties, [&](Check own) {
        return !file.finding || file.finding->check != name_of(own);
      });
    }
    const std::array given{GivenCase{c, properties, true}};
    const std::vector<CaseOutcome> outcomes = campaign_.run_given(jobs_, given, stop_);
    if (outcomes.empty()) return;  // it was interrupted
    const PairVerdict both = learn_from(outcomes, true).at(0).both;
    result_.saved.push_back({path, change_of(outcomes[0].verdict, both), claimed});
    if (claimed) {
      add_claim(path, c, both);
    } else if (!both.before.failures.empty()) {
      probes_.add_focus(both.before.failures.front().symptom, {c});
    }
  }

  void run_timed_cases() {
    std::vector<GivenCase> given;
    given.reserve(options_.timed.size());
    for (const Case& c : options_.timed) given.push_back({c});
    const std::vector<CaseOutcome> outcomes = campaign_.run_given(jobs_, given, stop_);
    result_.timed = std::ssize(outcomes);
    learn_from(outcomes);
  }

  bool has_more() const { return campaign_.drawn() < options_.cases && !no_more_cases(); }

  void run_round() {
    StopSignals stop = stop_;
    stop.no_more_cases = [this] { return no_more_cases(); };
    const int64_t first = campaign_.drawn();
    old_.measure_accuracy_from_now(true);
    const std::vector<CaseOutcome> outcomes =
        campaign_.run_round(jobs_, std::min(options_.cases, first + kLongestPairRound), stop);
    old_.measure_accuracy_from_now(false);
    result_.generated += std::ssize(outcomes);
    learn_from(outcomes);
    run_probes(first, campaign_.drawn());
    run_guided(first, campaign_.drawn());
    run_decided(false);
  }

  /// Makes findings of what the run as a whole has shown.
  void run_decided(bool is_last_round) {
    // Each of the two steps runs cases, which can leave more for either. No later round would
    // take up what the last one leaves.
    for (int pass = 0; pass == 0 || is_last_round; ++pass) {
      const std::vector<SideFailure> side_failures = old_.take_side_failures();
      campaign_.pursue_side_failures(jobs_.front(), side_failures, stop_);
      const auto decided = old_.take_decided(is_last_round);
      for (const auto& [c, symptom] : decided) {
        const std::array given{GivenCase{c, symptom.properties(), true}};
        campaign_.run_given(jobs_, given, {.no_more_shrinking = stop_.no_more_shrinking});
        old_.take_records(stop_.no_more_cases);
      }
      if ((side_failures.empty() && decided.empty()) ||
          any_fails_the_run(campaign_.report().findings))
        return;
      if (pass < kMostLastPasses) continue;
      result_.untested.emplace_back(
          "experiments kept meeting further failures, and not all were followed up");
      return;
    }
  }

  int64_t cases_so_far() const { return result_.cases(); }

  bool has_new_failure() const {
    return std::ranges::any_of(campaign_.report().findings, [](const Finding& finding) {
      return finding.failure.symptom.effect == Effect::added;
    });
  }

  /// `can_run` is whether both kernels still can.
  Comparison finish(bool can_run) {
    std::vector<Finding> findings = std::exchange(campaign_.report().findings, {});
    result_.regressed = std::move(campaign_.report());
    result_.unexamined = result_.regressed.tally.unexamined;
    if (!can_run) claims_.clear();
    const auto end = Clock::now() + kTimeToSort;
    const auto stop = [&] { return !can_run || (stop_.no_more_cases() && Clock::now() > end); };
    sort_findings(old_.pair_of(jobs_.front()), std::move(findings), claims_, stop, result_);
    result_.loosened = loosened_between(before_.domain.declaration(), after_.domain.declaration());
    return std::move(result_);
  }

 private:
  bool no_more_cases() const {
    return campaign_.drawn() < kOwedCases ? stop_.no_more_shrinking() && campaign_.drawn() > 0
                                          : stop_.no_more_cases();
  }

  std::map<int64_t, PairRecord> learn_from(const std::vector<CaseOutcome>& outcomes,
                                           bool are_saved = false) {
    std::map<int64_t, PairRecord> records = old_.take_records(stop_.no_more_cases);
    for (const CaseOutcome& outcome : outcomes) {
      const PairRecord& record = records.at(outcome.index);
      // Extreme input was not asked for, so it neither passes nor fails.
      const bool is_judged =
          are_saved || !record.both.extreme() || !outcome.verdict.failures.empty();
      ++result_.changes[static_cast<size_t>(is_judged ? change_of(outcome.verdict, record.both)
                                                      : CaseChange::not_judged)];
      add_accuracy(result_.accuracy, record.accuracy);
      guide_.learn(record.c, record.features, record.hints);
      if (is_judged) add_foci(record);
    }
    for (const Finding& finding : campaign_.report().findings) {
      if (finding.failure.symptom.effect == Effect::added ||
          contains(focused_cases_, finding.smallest))
        continue;
      focused_cases_.push_back(finding.smallest);
      probes_.add_focus(finding.failure.symptom, cases_of(finding));
    }
    return records;
  }

  static std::vector<Case> cases_of(const Finding& finding) {
    std::vector<Case> cases{finding.smallest};
    if (finding.original) cases.push_back(*finding.original);
    return cases;
  }

  // An old failure may never become a finding, if the patch turns it into another one.
  void add_foci(const PairRecord& record) {
    for (const Symptom& symptom : record.both.before.symptoms()) {
      if (contains(focused_symptoms_, symptom) ||
          record.both.before.upstream_of(symptom) != nullptr)
        continue;
      focused_symptoms_.push_back(symptom);
      probes_.add_focus(symptom, {record.c});
    }
  }

  void add_claim(const Path& path, const Case& c, const PairVerdict& both) {
    const Verdict& before = both.before;
    if (before.failures.empty()) {
      if (!before.substitute.empty()) return;  // the run is incomplete for that reason
      const std::string& reason = result_.unfounded_fixes[path] =
          fmt::format("--fixes needs a case that fails before the patch, but {} {}", before_.label,
                      verdict_phrase(before));
      if (options_.fixes_may_pass) return;
      reject(path.string(), "{}", reason);
    }
    const Tester old =
        tester_for(old_.pair_of(jobs_.front()).before.job, before_, options_.timeout);
    Claim claim{
        path,
        investigate(old, {c, before, before.failures.front()}, stop_.no_more_shrinking).finding};
    probes_.add_focus(before.failures.front().symptom, cases_of(claim.finding), true);
    for (const Failure& failure : both.after.failures) {
      // Another fault may show in the same case, but then in a way of its own.
      if (claim.unchanged || counterpart(before, failure.symptom) == nullptr) continue;
      claim.unchanged = describe_failure(c, both.after, failure);
      claim.unchanged->path = path;
    }
    claims_.push_back(std::move(claim));
  }

  /// One for each of the generated cases from `first` to `last`, or fewer.
  void run_probes(int64_t first, int64_t last) {
    std::vector<Probe> probes;
    std::vector<GivenCase> given;
    for (int64_t i = first; i < last && !probes_.empty(); ++i) {
      std::optional<Probe> probe =
          probes_.draw(i % 4 == 0 ? after_.domain : before_.domain, split_mix(options_.seed, i));
      if (!probe) continue;
      given.push_back({probe->c, properties_due(i, cost_of(probe->c, {}))});
      given.back().properties.push_back(probe->check);
      probes.push_back(std::move(*probe));
    }
    const std::vector<CaseOutcome> outcomes = campaign_.run_given(jobs_, given, stop_);
    result_.probes += std::ssize(outcomes);
    for (const auto& [i, record] : learn_from(outcomes))
      probes_.learn(probes[i], record.both.before);
  }

  void run_guided(int64_t first, int64_t last) {
    std::vector<GivenCase> given;
    for (int64_t i = first; i < last && !guide_.empty(); ++i) {
      Case c = guide_.draw(after_.domain, split_mix(~options_.seed, i));
      const int64_t cost = cost_of(c, {});
      given.push_back({std::move(c), properties_due(i, cost)});
    }
    const std::vector<CaseOutcome> outcomes = campaign_.run_given(jobs_, given, stop_);
    result_.guided += std::ssize(outcomes);
    learn_from(outcomes);
  }

  const Target& before_;
  const Target& after_;
  std::span<Job> jobs_;
  const VerifyOptions& options_;
  const StopSignals& stop_;
  OldKernel old_;
  Campaign campaign_;
  Probes probes_;
  Symptoms focused_symptoms_;
  std::vector<Case> focused_cases_;
  CoverageGuide guide_;
  std::vector<Claim> claims_;
  Comparison result_;
};

}  // namespace

void expect_same_op(const Target& before, const Target& after) {
  const Op* op = before.domain.declaration().op;
  if (op == after.domain.declaration().op) return;
  reject("--after", "{} is a kernel of {}, and {} one of {}", after.label,
         name_of(after.domain.declaration().op), before.label, name_of(op));
}

Comparison compare_targets(const Kernels& kernels, std::span<Job> before_jobs,
                           std::span<Job> after_jobs, const VerifyOptions& options,
                           const StopSignals& stop, const std::function<void(int64_t)>& on_round) {
  // A bad file is reported before any time is spent.
  for (const Path& path : options.corpus) read_case_file(path);
  Verifier verifier(kernels, before_jobs, after_jobs, options, stop);
  try {
    for (const Path& path : options.fixes) verifier.replay(path, true);
    for (const Path& path : options.corpus) {
      const auto is_same = [&](const Path& fix) {
        std::error_code ignored;
        return equivalent(fix, path, ignored);
      };
      if (std::ranges::none_of(options.fixes, is_same)) verifier.replay(path, false);
    }
    verifier.run_timed_cases();
    on_round(verifier.cases_so_far());
    while (verifier.has_more()) {
      verifier.run_round();
      on_round(verifier.cases_so_far());
    }
    verifier.run_decided(true);
  } catch (const TargetError& error) {
    if (!verifier.has_new_failure()) throw;  // otherwise the patch is rejected all the same
    Comparison result = verifier.finish(false);
    result.untested.emplace_back(error.what());
    return result;
  }
  return verifier.finish(true);
}

}  // namespace kernfuzz
