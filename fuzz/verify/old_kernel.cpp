#include "fuzz/verify/old_kernel.hpp"

#include <algorithm>
#include <utility>

#include "core/cases/case_file.hpp"
#include "fuzz/guided/case_bytes.hpp"

namespace kernfuzz {
namespace {

// Below this, a larger error on one case is no more than another order of summing often gives.
constexpr double kSuspectRatio = 8;
// Each costs hundreds of runs, so the decision does not always wait for the end.
constexpr int64_t kMostUnclear = 16;

bool is_same_but_for_lines(const Symptom& a, const Symptom& b) {
  return counterpart({.failures = {{a}}}, b) != nullptr;
}

}  // namespace

Pair OldKernel::pair_of(Job& job) const {
  return {{before_, old_jobs_[&job - jobs_.data()]}, {after_, job}, timeout_};
}

Symptoms OldKernel::blame(const Pair& pair, const Case& c, const PairVerdict& both,
                          Verdict& verdict, const Familiar& is_familiar, const StopSignals& stop) {
  Symptoms unclear;
  for (Failure& failure : verdict.failures) {
    const Symptom symptom = failure.symptom;
    const auto is_on_patch = [&](const Trend& trend) {
      return trend.is_on_patch && is_same_but_for_lines(trend.symptom, symptom);
    };
    if (symptom.effect != Effect::added || verdict.upstream_of(symptom) != nullptr ||
        is_familiar(c, symptom) || std::ranges::any_of(trends_, is_on_patch))
      continue;
    const Blame blame = both.change_in(symptom, kSuspectRatio) == Change::worse
                            ? blame_for(pair, c, both, failure, stop.no_more_calls)
                            : Blame{Culprit::old_fault};
    if (blame.culprit == Culprit::patch) continue;
    if (blame.other) keep_side_failure(pair, *blame.other);
    if (blame.culprit == Culprit::unclear) unclear.push_back(symptom);
    if (blame.shared) verdict.other_failing_case = std::make_shared<Case>(*blame.shared);
    for (Failure& other : verdict.failures) {
      if (leads_to(failure, other)) other.symptom.effect = Effect::moved;
    }
    failure.symptom.effect = Effect::moved;
  }
  return unclear;
}

void OldKernel::trace(Job& job, PairRecord& record) {
  if (traced_.empty()) return;
  const Verdict verdict = record.both.combined();
  const auto ends_the_path = [](const Symptom& symptom) {
    return symptom.effect == Effect::added || kills_worker(symptom.check);
  };
  if (record.c.expect_error || !verdict.refusal.empty() || value_bytes(record.c) > kMaxKeptBytes ||
      std::ranges::any_of(verdict.symptoms(), ends_the_path))
    return;
  Verdict passing = verdict;
  passing.failures.clear();
  passing.worst_share = std::min(passing.worst_share, kMargin);
  for (const Target& build : traced_) {
    if (!build.domain.admits(record.c)) continue;
    std::optional<Trace> trace;
    Subject subject = job.subject(build, timeout_);
    keep_trace(subject, job, build, trace);
    const Reply reply = subject.call(build.domain.as_called(record.c), {});
    // Tracing makes a kernel slow, so a time-out says nothing.
    if (reply.fatal && reply.fatal->check != Check::timeout && &build == traced_.data()) {
      Failure lost = failure_of(*reply.fatal);
      lost.symptom.effect = Effect::added;
      keep_side_failure(pair_of(job), {record.c, {.failures = {lost}}, lost});
    }
    std::ranges::copy(features_of(build.domain, record.c, passing, trace),
                      std::back_inserter(record.features));
    if (trace) std::ranges::copy(hints_in(record.c, *trace), std::back_inserter(record.hints));
  }
}

void OldKernel::keep_side_failure(const Pair& pair, const FailingCase& failing) {
  const Symptom& symptom = failing.failure.symptom;
  side_failures_.keep(
      {failing, pair.tester().look_for(symptom, failing.c).find(symptom) != nullptr});
}

void OldKernel::keep_unclear(const Case& c, const Symptoms& symptoms) {
  const std::scoped_lock lock(mutex_);
  for (const Symptom& symptom : symptoms) unclear_.emplace_back(c, symptom);
}

Verdict OldKernel::try_case(Job& job, const FirstRun& run, const Familiar& is_familiar,
                            const StopSignals& stop) {
  const Pair pair = pair_of(job);
  PairRecord record{run.c, Pair{pair.before, pair.after, run.patience}.run(run.c, run.properties,
                                                                           stop.no_more_shrinking)};
  PairVerdict& both = record.both;
  Verdict verdict = both.combined();
  if (!both.extreme() || run.is_saved ||
      std::ranges::any_of(verdict.symptoms(),
                          [](const Symptom& symptom) { return !is_of_values(symptom.check); }))
    keep_unclear(run.c, blame(pair, run.c, both, verdict, is_familiar, stop));
  if (run.index < 0) return verdict;
  if (measures_accuracy_ && passes(both.before) && passes(both.after) && !both.extreme())
    record.accuracy = measure_accuracy(pair, run.c, both);
  both.before_results = both.after_results = {};  // a round would hold thousands
  if (after_.emulated()) trace(job, record);
  const std::scoped_lock lock(mutex_);
  records_.insert_or_assign(run.index, std::move(record));
  return verdict;
}

OldKernel::Trend& OldKernel::trend_of(Symptom symptom) {
  symptom.effect = Effect::none;
  const auto found = std::ranges::find(trends_, symptom, &Trend::symptom);
  return found != trends_.end() ? *found : trends_.emplace_back(Trend{symptom});
}

void OldKernel::add_to_trends(const PairRecord& record) {
  const PairVerdict& both = record.both;
  if (both.extreme() || !both.before.refusal.empty()) return;
  Symptoms counted;
  for (const Verdict* verdict : {&both.before, &both.after}) {
    for (const Symptom& symptom : verdict->symptoms()) {
      // Where the old kernel fails in another way, that may hide this one.
      const auto hides_it = [&](const Symptom& old) {
        return kills_worker(old.check) || (old.output == symptom.output && old != symptom);
      };
      if (!is_of_values(symptom.check) || contains(counted, symptom) ||
          std::ranges::any_of(both.before.symptoms(), hides_it))
        continue;
      counted.push_back(symptom);
      Trend* trend = &trend_of(symptom);
      const Change change = both.change_in(symptom, kLargerRatio);
      trend->votes.add(change);
      if (change == Change::worse &&
          (!trend->example || cost_of(record.c, {}) < cost_of(*trend->example, {})))
        trend->example = record.c;
    }
  }
}

std::map<int64_t, PairRecord> OldKernel::take_records(const std::function<bool()>& stop) {
  for (auto& [index, record] : records_) {
    add_to_trends(record);
    // The paths through host code depend on the calls before, so one worker makes them all in
    // order.
    if (!after_.emulated() && !stop()) trace(jobs_.front(), record);
  }
  return std::exchange(records_, {});
}

std::vector<std::pair<Case, Symptom>> OldKernel::take_decided(bool is_last_round) {
  std::ranges::sort(unclear_, {}, [](const auto& one) {
    return std::tuple(cost_of(one.first, {}), one.second.check, one.second.output,
                      case_text(one.first));
  });
  for (auto& [c, symptom] : std::exchange(unclear_, {})) {
    Trend& trend = trend_of(symptom);
    if (trend.unclear++ == 0) trend.unclear_example = std::move(c);
  }
  std::vector<std::pair<Case, Symptom>> decided;
  for (Trend& trend : trends_) {
    const Votes& votes = trend.votes;
    const bool moves_both_ways = votes.better > 0 && votes.alike > 0 && votes.worse > trend.unclear;
    const bool is_due = is_last_round || trend.unclear >= kMostUnclear;
    const std::optional<Case>& example =
        votes.clearly_worse() ? trend.example : trend.unclear_example;
    if (trend.is_on_patch || !example || !(votes.clearly_worse() || (is_due && !moves_both_ways)))
      continue;
    trend.is_on_patch = true;
    decided.emplace_back(*example, trend.symptom);
  }
  return decided;
}

}  // namespace kernfuzz
