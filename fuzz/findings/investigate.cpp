#include "fuzz/findings/investigate.hpp"

#include <algorithm>
#include <cmath>

#include "fuzz/findings/ties.hpp"
#include "properties/check/variants.hpp"
#include "properties/relations.hpp"
#include "properties/shrink/shrink_further.hpp"

namespace kernfuzz {
namespace {

constexpr int64_t kShrinkBudget = 200'000'000;
// Once time is up, this much more may go on learning a finding's needs.
constexpr Seconds kOvertime{1};
constexpr int kRateRuns = 40;
constexpr int kMostRepeats = 64;

// A repro that barely fails may pass on the next machine, and convinces nobody.
double least_excess(double excess) {
  return std::min(excess, std::clamp(std::sqrt(excess), kConvincingExcess, 64.0));
}

/// A fault that needs a model's sizes keeps its case large, so each step stays costly. The largest
/// cases get only the runs that it takes to halve them.
int64_t large_case_budget(const Case& c) {
  const int64_t cost = cost_of(c, {});
  return std::max(std::min(128 * cost, 8 * kShrinkBudget), 16 * cost);
}

/// Sizes and masks move a bias across its threshold by chance, so as needs they would split one
/// fault into many findings.
void keep_only_precision(const Domain& domain, Needs& needs) {
  std::erase_if(needs, [&](const Need& need) {
    return need.is_size() || (domain.condition(need.name)->kind != Kind::dtype &&
                              need.name != "16_bit" && need.name != "backward");
  });
}

/// How often a case fails when it is run again and again.
struct Rate {
  int runs = 0;
  int failed = 0;
  Verdict verdict;  ///< Of the first run that failed.

  /// So many runs miss the failure about one time in twenty.
  int runs_to_be_sure() const {
    const double share = failed / (runs + 1.0);
    return std::clamp(static_cast<int>(std::log(0.05) / std::log1p(-share)) + 1, 2, kMostRepeats);
  }
};

/// The experiments on one failure.
class Inquiry {
 public:
  Inquiry(const Tester& tester, const FailingCase& failing,
          const std::function<bool()>& out_of_time, const std::optional<Thorough>& thorough)
      : tester_(tester), failing_(failing), out_of_time_(out_of_time), thorough_(thorough) {}

  int64_t cost() const { return cost_; }

  Finding conclude() {
    if (failing_.c.expect_error) return finding_of(failing_.c, failing_.verdict, failing_.failure);
    Rate before{1, 1};
    // A large case is confirmed once it is small.
    if (!exhausted() && !is_large(failing_.c) &&
        !shows(hang_ ? run(failing_.c) : confirm(failing_.c))) {
      before = hang_ ? Rate{1, 0} : repeat(failing_.c, kRateRuns);
      if (before.failed == 0) return unshrunk(before);
      repeats_ = before.runs_to_be_sure();
    }
    Case smallest = shrunk(failing_.c);
    widened_ = telling_case(smallest);
    if (widened_) smallest = *widened_;
    if (is_overdue()) return shrunk_finding(smallest, {0, 0, latest_});
    Rate after = repeat(smallest, repeats_ > 1 ? kRateRuns : steadiness_runs());
    if (!hang_ && repeats_ == 1 && after.failed < after.runs) {
      // It only seemed steady, so steps that it needed were refused by chance.
      before = repeat(smallest, kRateRuns);
      if (before.failed == 0) return unshrunk(repeat(failing_.c, kRateRuns));
      repeats_ = before.runs_to_be_sure();
      smallest = shrunk(smallest);
      after = repeat(smallest, kRateRuns);
    }
    if (after.failed > 0) return shrunk_finding(smallest, after);
    // A kernel that is slow, and not hung, shrinks to a case that finishes in the full time.
    return unshrunk(hang_ ? repeat(failing_.c, 1) : before);
  }

 private:
  bool exhausted() {
    if (!cut_at_ && out_of_time_()) cut_at_ = Clock::now();
    return cut_at_ || cost_ > budget_;
  }

  /// Whether there is no time even for one more run like the last.
  bool is_overdue() {
    return exhausted() && cut_at_ && Clock::now() + last_run_ > *cut_at_ + kOvertime;
  }

  bool shows(const Verdict& verdict) const {
    const Failure* failure = verdict.find(symptom_);
    return failure != nullptr && failure->error >= failing_.least_error;
  }

  /// Then a wrong value may be that race's doing, in another kernel.
  bool has_another_race(const Verdict& verdict) const {
    return std::ranges::any_of(verdict.symptoms(), [&](const Symptom& symptom) {
      return symptom.check == Check::race && failing_.verdict.find(symptom) == nullptr &&
             symptom_.kind.empty();
    });
  }

  /// One line of a kernel may call several helpers, or overloads. The repro stays in the one that
  /// failed. A race's line depends on the case.
  bool keeps_its_line(const Verdict& verdict) const {
    const std::optional<Site>& first = failing_.failure.site;
    const Failure* now = verdict.find(symptom_);
    return !first || now == nullptr || !now->site || symptom_.kind == "race" ||
           (now->site->file == first->file && now->site->line == first->line);
  }

  bool is_large(const Case& c) const {
    return cost_of(c, {}) > (thorough_ ? 4 * kRestartCost : kShrinkBudget / 4);
  }

  /// How many runs a shrunk case must fail in a row to count as steady.
  int steadiness_runs() const {
    return hang_ ? 1 : (kills_worker(symptom_.check) && !thorough_ ? 2 : 6);
  }

  Finding unshrunk(const Rate& rate) const {
    Finding finding = finding_of(failing_.c, failing_.verdict, failing_.failure);
    finding.flaky = !hang_ || rate.failed == 0;
    if (finding.flaky)
      std::tie(finding.runs, finding.failed_runs) = std::pair(rate.runs, rate.failed);
    return finding;
  }

  Case shrunk(Case c) {
    const double least = least_excess(failing_.failure.excess);
    const auto stop = [&] { return exhausted(); };
    const auto is_clear = [&](const Case& e) {
      const bool fails =
          excess(e) >= least && !has_another_race(last_verdict_) && keeps_its_line(last_verdict_);
      if (fails) latest_ = last_verdict_;
      return fails;
    };
    if (!thorough_) return shrink(domain_, c, is_clear, stop);
    // Which masks it needs is learnt on a case that is quick to run, and empties its rows alike.
    const Names emptying = emptying_masks(c);
    bool large = is_large(c);
    const auto fails_alike = [&](const Case& e) {
      const bool fails = emptying_masks(e) == emptying && is_clear(e);
      if (fails) thorough_->on_progress(e);
      large = fails ? is_large(e) : large;
      return fails;
    };
    if (large) c = shrink(domain_, c, fails_alike, [&] { return !large || exhausted(); });
    const Names joint = joint_masks(c);
    const auto still_fails = [&](const Case& e) {
      const auto has = [&](const std::string& mask) { return meets(domain_, e, Need{mask}); };
      const auto needs = [&](const std::string& mask) { return passes_without(e, mask); };
      const bool fails =
          std::ranges::all_of(joint, has) && is_clear(e) && std::ranges::all_of(joint, needs);
      if (fails) thorough_->on_progress(e);
      return fails;
    };
    return shrink_further(domain_, c, still_fails, stop);
  }

  /// A sum of one term has no spread and no order, so no condition describes its values. If it
  /// takes particular ones all the same, two of them say which.
  std::optional<Case> telling_case(const Case& c) {
    if (!is_of_values(symptom_.check) || repeats_ > 1) return std::nullopt;
    for (const Axis& axis : axes_of(c)) {
      if (axis.size != 1 || is_independent(c.op, axis) || exhausted()) continue;
      Case wider = resized(c, axis.name, 2);
      if (!domain_.admits(wider)) continue;
      const auto is_new_need = [&](const Condition& condition) {
        return condition.kind == Kind::values && !condition.incidental && !condition.holds(c) &&
               condition.holds(wider) && passes_without(wider, condition.name);
      };
      if (std::ranges::any_of(domain_.conditions(), is_new_need) &&
          excess(with_plain_values(c, 1)) == 0.0 && excess(wider) >= kConvincingExcess &&
          !has_another_race(last_verdict_))
        return wider;
    }
    return std::nullopt;
  }

  bool passes_without(const Case& c, const std::string& condition) {
    const std::optional<Case> changed = without(domain_, c, Need{condition});
    return changed && excess(*changed) == 0.0;
  }

  Names masks_in(const Case& c) const {
    Names masks;
    for (const std::string_view name : hooks_or_none(c.op->relations).joint_masks) {
      if (meets(domain_, c, Need{std::string(name)})) masks.emplace_back(name);
    }
    return masks;
  }

  /// The masks without any one of which no row is empty.
  Names emptying_masks(const Case& c) const {
    Names masks = masks_in(c);
    std::erase_if(masks, [&](const std::string& mask) {
      const std::optional<Case> rest = without(domain_, c, Need{mask});
      return !rest || !meets(domain_, c, Need{"empty_row"}) ||
             meets(domain_, *rest, Need{"empty_row"});
    });
    return masks;
  }

  /// The masks that the failure needs, if it needs more than one.
  Names joint_masks(const Case& c) {
    Names masks = masks_in(c);
    if (masks.size() > 1)
      std::erase_if(masks,
                    [&](const auto& mask) { return exhausted() || !passes_without(c, mask); });
    return masks.size() > 1 ? masks : Names{};
  }

  Finding shrunk_finding(const Case& smallest, const Rate& rate) {
    const Failure* upstream = rate.verdict.upstream_of(symptom_);
    if (upstream != nullptr && failing_.least_error == 0)
      return follow({smallest, rate.verdict, *upstream});
    Finding finding = finding_of(smallest, rate.verdict, *rate.verdict.find(symptom_));
    finding.least_error = failing_.least_error;
    finding.cut_short = cut_at_.has_value();
    finding.flaky = repeats_ > 1;
    if (finding.flaky)
      std::tie(finding.runs, finding.failed_runs) = std::pair(rate.runs, rate.failed);
    // A need too many keeps a finding narrow, where one too few would let it hide other faults.
    finding.analysis =
        find_needs(domain_, smallest, widened_.value_or(failing_.c), [&](const Case& c) {
          finding.needs_assumed = finding.needs_assumed || is_overdue();
          const std::optional<double> seen = finding.needs_assumed ? 0 : excess(c);
          return seen ? std::optional(*seen > 0) : std::nullopt;
        });
    if (symptom_.check == Check::unbiased) keep_only_precision(domain_, finding.analysis.needs);
    if (!finding.flaky && !is_overdue()) {
      Tester timed = tester_;
      timed.examine = [&](const Case& c, const Checks& properties, Seconds timeout) {
        return is_overdue() ? Verdict{.extreme = "no time"}
                            : tester_.examine(c, properties, timeout);
      };
      const Symptoms tied = tied_symptoms(timed, finding, rate.verdict);
      if (!is_overdue()) std::ranges::copy(tied, std::back_inserter(finding.symptoms));
    }
    if (smallest != failing_.c) finding.original = failing_.c;
    return finding;
  }

  /// Shrinking has brought out a failure nearer the cause.
  Finding follow(const FailingCase& upstream) {
    Inquiry next(tester_, upstream, out_of_time_, thorough_);
    next.cut_at_ = cut_at_;
    Finding finding = next.conclude();
    cost_ += next.cost();
    if (!lists(finding, symptom_)) finding.symptoms.push_back(symptom_);
    finding.original = failing_.c;
    return finding;
  }

  template <typename Run>
  const Verdict& counted_run(const Case& c, Run run_it) {
    const auto start = Clock::now();
    last_verdict_ = run_it();
    last_run_ = Clock::now() - start;
    cost_ += cost_of(c, last_verdict_);
    return last_verdict_;
  }

  const Verdict& run(const Case& c) {
    return counted_run(c, [&] { return tester_.look_for(symptom_, c); });
  }

  /// As a replay would run it: in a new worker, and with the full time-out, so that a slow kernel
  /// is not called a hang.
  const Verdict& confirm(const Case& c) {
    tester_.restart();
    return counted_run(c, [&] { return tester_.run(c, symptom_.properties()); });
  }

  /// Stops early if the case is costly.
  Rate repeat(const Case& c, int runs) {
    Rate rate;
    const int64_t limit = cost_ + budget_ / 4;
    for (; rate.runs < runs && (rate.runs == 0 || (cost_ < limit && !is_overdue())); ++rate.runs) {
      const Verdict& verdict = rate.runs == 0 ? confirm(c) : run(c);
      if (shows(verdict) && rate.failed++ == 0) rate.verdict = verdict;
    }
    return rate;
  }

  /// 0 if the case passes, and empty if it says nothing either way.
  std::optional<double> excess(const Case& c) {
    for (int i = 0; i < repeats_ && (i == 0 || !is_overdue()); ++i) {
      const Verdict& verdict = run(c);
      if (failing_.verdict.extreme.empty() && !verdict.extreme.empty()) return std::nullopt;
      if (shows(verdict)) return verdict.find(symptom_)->excess;
      if (!verdict.refusal.empty()) return std::nullopt;
    }
    return 0;
  }

  const Tester& tester_;
  const FailingCase& failing_;
  const std::function<bool()>& out_of_time_;
  const std::optional<Thorough>& thorough_;
  const Symptom& symptom_ = failing_.failure.symptom;
  const Domain& domain_ = tester_.domain_of(symptom_);
  bool hang_ = symptom_.check == Check::timeout;
  int64_t budget_ =
      std::max(thorough_ ? 5 * kShrinkBudget : kShrinkBudget, large_case_budget(failing_.c));
  int64_t cost_ = 0;
  int repeats_ = 1;                          ///< Runs that a case must pass.
  std::optional<Clock::time_point> cut_at_;  ///< When time was found to be up.
  Clock::duration last_run_{};
  std::optional<Case>
      widened_;  ///< It stands in for the original, whose conditions it may not have.
  Verdict last_verdict_;
  Verdict latest_ = failing_.verdict;  ///< Of the last case that shrinking kept.
};

}  // namespace

Investigation investigate(const Tester& tester, const FailingCase& failing,
                          const std::function<bool()>& out_of_time,
                          const std::optional<Thorough>& thorough) {
  const auto start = Clock::now();
  const Symptom& symptom = failing.failure.symptom;
  Inquiry inquiry(tester, failing, out_of_time, thorough);
  Investigation result{inquiry.conclude(), inquiry.cost()};
  if (result.finding.flaky && !contains(symptom.properties(), Check::history_independence) &&
      symptom.check != Check::timeout && !out_of_time()) {
    // It failed in a used worker and not in a new one, so earlier calls may be the cause.
    const Verdict verdict = tester.run(failing.c, {Check::history_independence});
    if (!verdict.failures.empty() && verdict.failures[0].symptom.effect == symptom.effect &&
        verdict.failures[0].symptom.check == Check::history_independence) {
      Investigation other =
          investigate(tester, {failing.c, verdict, verdict.failures[0]}, out_of_time, thorough);
      other.finding.symptoms.push_back(symptom);
      if (!other.finding.flaky) result = std::move(other);
    }
  }
  Finding& finding = result.finding;
  for (const Symptom& seen : failing.verdict.symptoms()) {
    if (!finding.flaky && leads_to(symptom, seen) && !lists(finding, seen))
      finding.symptoms.push_back(seen);
  }
  finding.shrink_seconds = Seconds(Clock::now() - start).count();
  return result;
}

}  // namespace kernfuzz
