#include "fuzz/verify/blame.hpp"

#include <algorithm>

#include "core/cases/fill.hpp"
#include "core/cases/schema.hpp"
#include "fuzz/findings/signature.hpp"
#include "properties/generate/mutate.hpp"
#include "properties/generate/perturb.hpp"

namespace kernfuzz {
namespace {

// Two kernels that fail alike, at any rate, agree with "always" and "never" in 6 runs each with a
// chance below 4^-6, and give 17 one-sided failures in a row with a chance of 2^-17.
constexpr int kSteadyRuns = 6;
constexpr int64_t kTellingVotes = 17;
constexpr int64_t kMostVotes = 256;
constexpr int64_t kVotingBudget = 50'000'000;
// One order of summing can well give a few times the error of another, on all cases near one.
constexpr double kVotingRatio = 4;

/// Each thing about a case that can be taken away: a condition; or one, half or all but one of an
/// axis.
Needs removable_from(const Domain& domain, const Case& c) {
  Needs needs;
  for (const std::string& name : domain.held(c)) needs.push_back({name});
  const std::vector<Axis> axes = axes_of(c);
  for (const Axis& axis : axes) {
    const int64_t size = measure_of(axes, axis.measure());
    for (const int64_t left : {size - 1, size / 2, int64_t{1}}) {
      const Need need{std::string(axis.measure()), left + 1};
      if (size > 1 && !contains(needs, need)) needs.push_back(need);
    }
  }
  return needs;
}

/// The experiments on one failure.
class Experiments {
 public:
  Experiments(const Pair& pair, const Case& c, const Failure& failure,
              const std::function<bool()>& stop)
      : pair_(pair), case_(c), failure_(failure), stop_(stop) {}

  Blame conclude(const PairVerdict& first) {
    extreme_ = first.extreme();
    replaces_nan_ = first.swap_for_nan(symptom_) == Change::worse;
    const bool may_be_chance = !case_.expect_error && symptom_.kind.empty() &&
                               info_of(symptom_.check).evidence >= Evidence::oracle;
    if (symptom_.check == Check::timeout)
      return {was_slow_already() ? Culprit::old_fault : Culprit::patch};
    const Votes again = rerun(may_be_chance ? 1 : kSteadyRuns, kMostVotes / 4);
    if (again.worse < again.runs) {
      // A refusal that does not repeat is no result, right or wrong.
      if (!again.clearly_worse() && (seen_before_ || symptom_.check == Check::refused))
        blame_.culprit = Culprit::old_fault;
    } else if (symptom_.check != Check::refused && was_hidden(first)) {
      blame_.culprit = Culprit::old_fault;
    } else if (may_be_chance) {
      blame_.culprit = culprit_by_votes();
    }
    return blame_;
  }

  /// Stops after `steady` runs if the patched kernel was worse in each.
  Votes rerun(int64_t steady, int64_t most) {
    Votes votes;
    const int64_t start = cost_;
    while (may_vote(votes, most, start) && !votes.clearly_worse() &&
           !(votes.worse == votes.runs && votes.runs >= steady))
      vote(votes, case_);
    return votes;
  }

  bool seen_before() const { return seen_before_; }

 private:
  const Domain& domain() const { return pair_.after.domain(); }
  bool counts(const PairVerdict& both) const { return extreme_ || !both.extreme(); }

  PairVerdict run(const Case& c) {
    if (symptom_.check == Check::history_independence) pair_.restart();
    const Seconds patience = pair_.timeout * (symptom_.check == Check::timeout ? kHangPatience : 1);
    PairVerdict both = Pair{pair_.before, pair_.after, patience}.run(c, symptom_.properties());
    cost_ += cost_of(c, both.before) + cost_of(c, both.after);
    if (!blame_.other && counts(both)) keep_other_failure(c, both.combined());
    return both;
  }

  void keep_other_failure(const Case& c, const Verdict& verdict) {
    for (const Failure& failure : verdict.failures) {
      const Symptom& seen = failure.symptom;
      // A wrong number is most likely the fault under study, and a time-out had little patience.
      if (seen.effect == Effect::added && seen != symptom_ && seen.check != Check::timeout &&
          info_of(seen.check).severity > 0 && verdict.upstream_of(seen) == nullptr)
        blame_.other = {c, verdict, failure};
    }
  }

  void vote(Votes& votes, const Case& c) {
    const PairVerdict both = run(c);
    Change change =
        replaces_nan_ ? both.swap_for_nan(symptom_) : both.change_in(symptom_, kVotingRatio);
    if (!counts(both)) change = Change::absent;
    votes.add(change);
    const Failure* old = counterpart(both.before, symptom_);
    seen_before_ = seen_before_ || (old != nullptr && !is_larger(failure_, *old, kVotingRatio));
    if (change == Change::alike && !blame_.shared) blame_.shared = c;
  }

  bool may_vote(const Votes& votes, int64_t most, int64_t cost_at_start) const {
    const bool is_even =
        (votes.better >= 3 && votes.worse <= 2 * votes.better) ||
        (votes.runs >= 2 * kTellingVotes && 8 * votes.worse < votes.alike && seen_before_);
    return votes.runs < most && !is_even && !stop_() &&
           (votes.runs < 2 * kTellingVotes || cost_ - cost_at_start < kVotingBudget);
  }

  /// An old kernel that needs half of the time-out may just have been lucky.
  bool was_slow_already() const {
    const Verdict old =
        pair_.before.job.run(pair_.before.target, case_, pair_.timeout / 2, symptom_.properties());
    return counterpart(old, symptom_) != nullptr;
  }

  /// Whether the old kernel has this fault too, behind another one or behind a refusal. If one
  /// matter of degree cures both, they are one fault that has changed its looks.
  bool was_hidden(const PairVerdict& first) {
    if (passes(first.before) || case_.expect_error ||
        (counterpart(first.before, symptom_) != nullptr && !replaces_nan_))
      return false;
    std::optional<Case> uncovered;
    for (const Need& need : removable_from(domain(), case_)) {
      const std::optional<Case> changed = stop_() ? std::nullopt : without(domain(), case_, need);
      if (!changed) continue;
      const PairVerdict seen = run(*changed);
      if (!counts(seen)) continue;
      if (seen.change_in(symptom_, kLargerRatio) == Change::alike) uncovered = changed;
      if (is_of_degree(domain(), need) && first.before.refusal.empty() && passes(seen.before) &&
          passes(seen.after))
        return false;
    }
    if (uncovered) blame_.shared = uncovered;
    return uncovered.has_value();
  }

  Culprit culprit_by_votes() {
    Draw draw{rc::Random(hash_text(symptom_.output))};
    Votes close;
    for (const int64_t start = cost_; may_vote(close, kMostVotes, start) && !close.clearly_worse();)
      vote(close, rerounded(case_, draw));
    if (!close.clearly_worse() && close.better + close.alike > 0) return Culprit::old_fault;
    // One order of summing can be the worse on all rows of one pattern, and a failure can be a lone
    // point. Only a wider look shows whether the old kernel has as many such cases of its own.
    Votes wide;
    for (const int64_t start = cost_; may_vote(wide, kMostVotes, start);) {
      Case next = case_;
      for (int64_t steps = draw.between(1, 4); steps > 0; --steps)
        next = mutate(domain(), next, draw);
      if (bulk_of(next) <= 16 * bulk_of(case_) + 0x1p-10)
        vote(wide, rerounded(shuffled(std::move(next), draw), draw));
      if (wide.clearly_worse() && wide.alike + close.alike + wide.better == 0) break;
    }
    if (wide.clearly_worse()) return Culprit::patch;
    return wide.better > 0 && wide.alike + wide.worse > 0 ? Culprit::old_fault : Culprit::unclear;
  }

  const Pair& pair_;
  const Case& case_;
  const Failure& failure_;
  const std::function<bool()>& stop_;
  const Symptom& symptom_ = failure_.symptom;
  bool extreme_ = false;
  bool replaces_nan_ = false;  ///< Then only that is counted, in either direction.
  bool seen_before_ = false;   ///< The old kernel has shown a failure that is as large.
  int64_t cost_ = 0;
  Blame blame_;
};

}  // namespace

void Votes::add(Change change) {
  ++runs;
  better += change == Change::better ? 1 : 0;
  alike += change == Change::alike ? 1 : 0;
  worse += change == Change::worse ? 1 : 0;
}

bool Votes::clearly_worse() const {
  return worse >= kTellingVotes + 4 * better && 4 * worse >= alike;
}

Blame blame_for(const Pair& pair, const Case& c, const PairVerdict& both, const Failure& failure,
                const std::function<bool()>& stop) {
  return Experiments(pair, c, failure, stop).conclude(both);
}

bool is_flaky_in_both(const Pair& pair, const Case& c, const Failure& failure, int64_t runs,
                      const std::function<bool()>& stop) {
  Experiments experiments(pair, c, failure, stop);
  return !experiments.rerun(runs, runs).clearly_worse() && experiments.seen_before();
}

}  // namespace kernfuzz
