#include "verify/regression.hpp"

#include <algorithm>

#include "cases/fill.hpp"
#include "cases/schema.hpp"
#include "fuzz/investigate.hpp"
#include "properties/mutate.hpp"
#include "properties/shrink.hpp"

namespace kernfuzz {
namespace {

// Two kernels that fail alike, at any rate, agree with "always" and "never" in 6 runs each with a
// chance below 4^-6, and give 17 one-sided failures in a row with a chance of 2^-17.
constexpr int kSteadyRuns = 6;
constexpr int kTellingVotes = 17;
constexpr int kMostVotes = 256;
constexpr int64_t kVotingBudget = 50'000'000;
constexpr int64_t kPairShrinkBudget = 100'000'000;

/// How often each kernel shows a symptom, on the same cases.
struct Votes {
  int runs = 0;
  int only_before = 0;
  int only_after = 0;
  int both = 0;

  int before() const { return only_before + both; }
  /// Reordering a sum moves a numerical fault's failures about, to and fro, and their number a
  /// little. Only a one-sided and large change is a regression.
  bool clearly_worse() const {
    return only_after >= kTellingVotes + 4 * only_before && 4 * only_after >= both;
  }
};

/// The same case with other roundings: each tensor a little larger, and perhaps an ulp off.
Case rerounded(Case c, Draw& draw) {
  const double jitter = draw.chance(0.3) ? 1 : 0;
  for (auto& [name, tensor] : c.tensors) {
    if (tensor.dtype == DType::boolean) continue;
    const double factor = 1 + draw.fraction() / 4;
    const uint64_t seed = draw.bits();
    for (size_t i = 0; i < tensor.values.size(); ++i) {
      float& value = tensor.values[i];
      if (!std::isfinite(value) || value == 0) continue;
      const double steps = jitter * bell(split_mix(seed, i));
      value = saturate(tensor.dtype, value * factor + steps * ulp(tensor.dtype, value));
    }
  }
  if (!is_valid(c)) store_broadcast_tensors(c);
  return c;
}

/// Each thing about a case that can be taken away: a condition, or half of an axis.
Needs removable_from(const Domain& domain, const Case& c) {
  Needs needs;
  for (const std::string& name : domain.held(c)) needs.push_back({name});
  const std::vector<Axis> axes = axes_of(c);
  for (const Axis& axis : axes) {
    const int64_t size = measure_of(axes, axis.measure());
    if (size > 1) needs.push_back({std::string(axis.measure()), size / 2 + 1});
  }
  return needs;
}

/// The experiments on one failure that the old kernel does not show.
class Hearing {
 public:
  Hearing(const Pair& pair, const Case& c, const PairVerdict& both, const Symptom& symptom)
      : pair_(pair), original_(c), first_(both), symptom_(symptom) {}

  Ruling conclude(const std::function<bool()>& out_of_time) {
    const auto start = Clock::now();
    const Votes reruns = rerun();
    if (reruns.before() > 0) return ruling_;
    if (reruns.only_after < reruns.runs) {
      ruling_.repeats = reruns.clearly_worse();
      if (ruling_.repeats) ruling_.regression = unsteady_finding(reruns);
      return ruling_;
    }
    bool cut_short = false;
    Case smallest = shrunk([&] { return (cut_short = out_of_time()); });
    PairVerdict both = pair_.run_afresh(smallest, checks_);
    if (!both.is_new(symptom_)) std::tie(smallest, both) = std::tie(original_, first_);
    if (was_hidden(smallest, both) || is_chance(smallest)) return ruling_;

    Finding finding = describe_failure(smallest, both.after, *both.after.find(symptom_));
    if (!smallest.expect_error) {
      finding.analysis = find_needs(domain(), smallest, original_, [&](const Case& c) {
        const PairVerdict seen = run(c);
        return counts(seen) ? std::optional(seen.is_new(symptom_)) : std::nullopt;
      });
    }
    if (smallest != original_) finding.original = original_;
    finding.cut_short = cut_short;
    finding.shrink_seconds = Seconds(Clock::now() - start).count();
    ruling_.regression = std::move(finding);
    return ruling_;
  }

 private:
  const Domain& domain() const { return pair_.after.domain(); }
  bool counts(const PairVerdict& both) const {
    return both.after.refusal.empty() && (first_.extreme() || !both.extreme());
  }

  PairVerdict run(const Case& c) {
    const Pair pair = pair_.with_timeout(pair_.after.timeout * (hang_ ? kHangPatience : 1));
    PairVerdict both = symptom_.check == Check::history_independence ? pair.run_afresh(c, checks_)
                                                                     : pair.run(c, checks_);
    if (!c.expect_error) ruling_.cost += cost_of(c, both.before) + cost_of(c, both.after);
    return both;
  }

  void vote(Votes& votes, const Case& c, const PairVerdict& both) {
    ++votes.runs;
    if (!counts(both)) return;
    const bool before = both.before.find(symptom_) != nullptr;
    const bool after = both.after.find(symptom_) != nullptr;
    if (before || after) ++(before ? (after ? votes.both : votes.only_before) : votes.only_after);
    if (before && after && !ruling_.shared) ruling_.shared = c;
  }

  bool may_vote(const Votes& votes, int64_t cost_at_start) const {
    return votes.runs < kMostVotes && !votes.clearly_worse() &&
           (votes.runs < 2 * kTellingVotes || ruling_.cost - cost_at_start < kVotingBudget);
  }

  Votes rerun() {
    Votes votes;
    // An old kernel that needs half of the time-out is slow already, and may just have been lucky.
    const Pair strict{
        {pair_.before.target, pair_.before.job, pair_.before.timeout / (hang_ ? 2 : 1)},
        pair_.after};
    vote(votes, original_, strict.run_afresh(original_, checks_));
    const auto is_steady = [&] {
      return votes.only_after == votes.runs && votes.runs >= kSteadyRuns;
    };
    while (!hang_ && votes.before() == 0 && !is_steady() && may_vote(votes, 0))
      vote(votes, original_, run(original_));
    return votes;
  }

  Finding unsteady_finding(const Votes& reruns) const {
    Finding finding{original_, *first_.after.find(symptom_), {symptom_}, first_.after.extreme};
    finding.flaky = true;
    finding.runs = reruns.runs;
    finding.failed_runs = reruns.only_after;
    return finding;
  }

  Case shrunk(const std::function<bool()>& out_of_time) {
    if (original_.expect_error) return original_;
    const double least = std::min(first_.after.find(symptom_)->excess, kConvincingExcess);
    const auto still_new = [&](const Case& c) {
      const PairVerdict both = run(c);
      return counts(both) && both.is_new(symptom_) && both.after.find(symptom_)->excess >= least &&
             (passes(both.before) || !passes(first_.before));
    };
    return shrink(domain(), original_, still_new,
                  [&] { return out_of_time() || ruling_.cost > kPairShrinkBudget; });
  }

  /// Whether the old kernel has this fault too, behind another one or behind a refusal. If one
  /// matter of degree cures both, they are one fault that has changed its looks.
  bool was_hidden(const Case& c, const PairVerdict& both) {
    if (passes(both.before) || c.expect_error) return false;
    std::optional<Case> uncovered;
    for (const Need& need : removable_from(domain(), c)) {
      const std::optional<Case> changed = without(domain(), c, need);
      if (!changed) continue;
      const PairVerdict seen = run(*changed);
      if (!counts(seen)) continue;
      if (seen.before.find(symptom_) != nullptr && seen.after.find(symptom_) != nullptr)
        uncovered = changed;
      const Condition* condition = need.is_size() ? nullptr : domain().condition(need.name);
      const bool of_degree =
          condition != nullptr && condition->kind == Kind::values && !condition->incidental;
      if (of_degree && both.before.refusal.empty() && passes(seen.before) && passes(seen.after))
        return false;
    }
    if (uncovered) ruling_.shared = uncovered;
    return uncovered.has_value();
  }

  bool is_chance(const Case& c) {
    if (c.expect_error || kills_worker(symptom_) || !symptom_.kind.empty()) return false;
    Draw draw{rc::Random(hash_text(symptom_.output))};
    Votes close;
    for (const int64_t start = ruling_.cost; may_vote(close, start);) {
      const Case next = rerounded(c, draw);
      vote(close, next, run(next));
    }
    if (close.clearly_worse() || close.before() > 0) return !close.clearly_worse();
    // The failure is a lone point, so only a wider look shows whether the old kernel has its like.
    Votes wide;
    for (const int64_t start = ruling_.cost; may_vote(wide, start);) {
      const Case next = mutate(domain(), c, draw);
      if (bulk_of(next) <= 16 * bulk_of(c) + 0x1p-10) vote(wide, next, run(next));
    }
    return wide.only_before > 0 && !wide.clearly_worse();
  }

  const Pair& pair_;
  const Case& original_;
  const PairVerdict& first_;
  const Symptom& symptom_;
  Checks checks_ = symptom_.properties();
  bool hang_ = symptom_.check == Check::timeout;
  Ruling ruling_;
};

}  // namespace

Ruling rule_on_failure(const Pair& pair, const Case& c, const PairVerdict& both,
                       const Symptom& symptom, const std::function<bool()>& out_of_time) {
  return Hearing(pair, c, both, symptom).conclude(out_of_time);
}

std::optional<Finding> rule_on_refusal(const Pair& pair, const Case& c, const PairVerdict& both,
                                       const std::function<bool()>& out_of_time) {
  const auto start = Clock::now();
  if (!pair.run_afresh(c).newly_refused()) return std::nullopt;
  for (int run = 1; run < kSteadyRuns; ++run) {
    if (!pair.run(c).newly_refused()) return std::nullopt;
  }
  const Domain& domain = pair.before.domain();
  int64_t cost = 0;
  const auto still_refused = [&](const Case& smaller) {
    const PairVerdict seen = pair.run(smaller);
    cost += cost_of(smaller, seen.before);
    return seen.newly_refused() && (passes(seen.before) || !passes(both.before));
  };
  Finding finding{c};
  if (!c.expect_error) {
    finding.smallest = shrink(domain, c, still_refused, [&] {
      return (finding.cut_short = out_of_time()) || cost > kPairShrinkBudget;
    });
    finding.analysis = find_needs(domain, finding.smallest, c, [&](const Case& changed) {
      const PairVerdict seen = pair.run(changed);
      return seen.before.refusal.empty() ? std::optional(seen.newly_refused()) : std::nullopt;
    });
  }
  const std::string reason = pair.run(finding.smallest).after.refusal;
  finding.failure = {{Check::refused, ""}, reason.empty() ? both.after.refusal : reason};
  finding.symptoms = {finding.failure.symptom};
  if (finding.smallest != c) finding.original = c;
  finding.shrink_seconds = Seconds(Clock::now() - start).count();
  return finding;
}

}  // namespace kernfuzz
