#include "fuzz/investigate.hpp"

#include <algorithm>
#include <cmath>

#include "cases/axes.hpp"
#include "properties/shrink_further.hpp"

namespace kernfuzz {
namespace {

constexpr int64_t kCallCost = 5'000;
constexpr int64_t kRestartCost = 1'500'000;
constexpr int64_t kShrinkBudget = 200'000'000;
// An emulated case can cost far more than its size says. This gives its shrinking about a minute.
constexpr int64_t kInstructionsPerCost = 10;
constexpr int kRateRuns = 40;
constexpr int kMostRepeats = 64;
constexpr std::array kMaskConditions{"causal", "window", "seqused_k", "key_mask", "mask", "bias"};

// A repro that barely fails may pass on the next machine, and convinces nobody.
double least_excess(double excess) {
  return std::min(excess, std::clamp(std::sqrt(excess), kConvincingExcess, 64.0));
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
  Inquiry(Job& job, const Target& target, const Lead& lead, Seconds timeout,
          const std::function<bool()>& out_of_time, const std::optional<Thorough>& thorough)
      : job_(job),
        target_(target),
        lead_(lead),
        timeout_(timeout),
        out_of_time_(out_of_time),
        thorough_(thorough) {}

  int64_t cost() const { return cost_; }

  std::optional<Finding> conclude() {
    Rate before{1, 1};
    // A large case is confirmed once it is small.
    if (!hang_ && !is_large(lead_.c) && confirm(lead_.c).find(symptom_) == nullptr) {
      before = repeat(lead_.c, kRateRuns);
      if (before.failed == 0) return unshrunk(before);
      repeats_ = before.runs_to_be_sure();
    }
    Case smallest = shrunk(lead_.c);
    Rate after = repeat(smallest, repeats_ > 1 ? kRateRuns : steadiness_runs());
    if (!hang_ && repeats_ == 1 && after.failed < after.runs) {
      // It only seemed steady, so steps that it needed were refused by chance.
      before = repeat(smallest, kRateRuns);
      if (before.failed == 0) return unshrunk(repeat(lead_.c, kRateRuns));
      repeats_ = before.runs_to_be_sure();
      smallest = shrunk(smallest);
      after = repeat(smallest, kRateRuns);
    }
    if (after.failed > 0) return finding_of(smallest, after);
    if (hang_ && confirm(lead_.c).find(symptom_) == nullptr) return std::nullopt;
    return unshrunk(before);
  }

 private:
  bool exhausted() { return (cut_short_ = out_of_time_()) || cost_ > budget_; }

  bool is_large(const Case& c) const {
    return cost_of(c, {}) > (thorough_ ? 4 * kRestartCost : kShrinkBudget / 4);
  }

  /// How many runs a shrunk case must fail in a row to count as steady.
  int steadiness_runs() const { return hang_ ? 1 : (kills_worker(symptom_) && !thorough_ ? 2 : 6); }

  Finding unshrunk(const Rate& rate) const {
    Finding finding{lead_.c, lead_.failure, {symptom_}, lead_.verdict.extreme};
    finding.flaky = !hang_;
    if (!hang_) std::tie(finding.runs, finding.failed_runs) = std::pair(rate.runs, rate.failed);
    return finding;
  }

  Case shrunk(Case c) {
    const double least = least_excess(lead_.failure.excess);
    const auto stop = [&] { return exhausted(); };
    if (!thorough_)
      return shrink(target_.domain, c, [&](const Case& e) { return excess(e) >= least; }, stop);
    // Which masks it needs is learnt on a case that is quick to run, and empties its rows alike.
    const Names emptying = emptying_masks(c);
    bool large = is_large(c);
    const auto fails_alike = [&](const Case& e) {
      const bool fails = emptying_masks(e) == emptying && excess(e) >= least;
      if (fails) thorough_->on_progress(e);
      large = fails ? is_large(e) : large;
      return fails;
    };
    if (large) c = shrink(target_.domain, c, fails_alike, [&] { return !large || exhausted(); });
    const Names joint = joint_masks(c);
    const auto still_fails = [&](const Case& e) {
      const auto has = [&](const std::string& mask) {
        return meets(target_.domain, e, Need{mask});
      };
      const auto needs = [&](const std::string& mask) { return passes_without(e, mask); };
      const bool fails = std::ranges::all_of(joint, has) && excess(e) >= least &&
                         std::ranges::all_of(joint, needs);
      if (fails) thorough_->on_progress(e);
      return fails;
    };
    return shrink_further(target_.domain, c, still_fails, stop);
  }

  bool passes_without(const Case& c, const std::string& condition) {
    const std::optional<Case> changed = without(target_.domain, c, Need{condition});
    return changed && excess(*changed) == 0.0;
  }

  Names masks_in(const Case& c) const {
    Names masks;
    for (const char* name : kMaskConditions) {
      if (c.op == Op::attention && meets(target_.domain, c, Need{name})) masks.emplace_back(name);
    }
    return masks;
  }

  /// The masks without any one of which no row is empty.
  Names emptying_masks(const Case& c) const {
    Names masks = masks_in(c);
    std::erase_if(masks, [&](const std::string& mask) {
      const std::optional<Case> rest = without(target_.domain, c, Need{mask});
      return !rest || !meets(target_.domain, c, Need{"empty_row"}) ||
             meets(target_.domain, *rest, Need{"empty_row"});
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

  std::optional<Finding> finding_of(const Case& smallest, const Rate& rate) {
    if (const Failure* upstream = upstream_of(rate.verdict, symptom_))
      return follow({smallest, rate.verdict, *upstream});
    Finding finding = describe_failure(smallest, rate.verdict, *rate.verdict.find(symptom_));
    finding.cut_short = cut_short_;
    finding.flaky = repeats_ > 1;
    if (finding.flaky)
      std::tie(finding.runs, finding.failed_runs) = std::pair(rate.runs, rate.failed);
    finding.analysis = find_needs(target_.domain, smallest, lead_.c, [&](const Case& c) {
      // Shrinking that was cut short can leave a case that takes seconds for each experiment.
      const bool too_slow = cut_short_ && cost_of(c, {}) > kRestartCost;
      const std::optional<double> seen = too_slow ? std::nullopt : excess(c);
      return seen ? std::optional(*seen > 0) : std::nullopt;
    });
    if (smallest != lead_.c) finding.original = lead_.c;
    return finding;
  }

  /// Shrinking has brought out a failure nearer the cause.
  std::optional<Finding> follow(const Lead& upstream) {
    Inquiry next(job_, target_, upstream, timeout_, out_of_time_, thorough_);
    std::optional<Finding> finding = next.conclude();
    cost_ += next.cost();
    if (!finding) return finding;
    if (!contains(finding->symptoms, symptom_)) finding->symptoms.push_back(symptom_);
    finding->original = lead_.c;
    return finding;
  }

  Verdict run(const Case& c, Seconds patience) {
    const Subject plain = job_.subject(target_, patience);
    const auto call = [&](const Case& called, MemorySetup setup) {
      Reply reply = plain.call(called, setup);
      if (reply.work) cost_ += reply.work->instructions / kInstructionsPerCost;
      return reply;
    };
    Verdict verdict = examine(target_.domain, {call, plain.restart}, c, symptom_.properties());
    cost_ += cost_of(c, verdict);
    return verdict;
  }

  /// As a replay would run it: in a new worker, and with the full time-out, so that a slow kernel
  /// or a stalled machine is not called a hang.
  Verdict confirm(const Case& c) {
    job_.worker(target_.command).restart();
    return run(c, timeout_);
  }

  /// Stops early if the case is costly.
  Rate repeat(const Case& c, int runs) {
    Rate rate;
    const int64_t limit = cost_ + (out_of_time_() ? kRestartCost : budget_ / 4);
    for (; rate.runs < runs && (rate.runs == 0 || cost_ < limit); ++rate.runs) {
      const bool fresh = rate.runs == 0 || symptom_.check == Check::history_independence;
      Verdict verdict = fresh ? confirm(c) : run(c, timeout_);
      if (verdict.find(symptom_) != nullptr && rate.failed++ == 0)
        rate.verdict = std::move(verdict);
    }
    return rate;
  }

  /// 0 if the case passes, and empty if it says nothing either way.
  std::optional<double> excess(const Case& c) {
    for (int i = 0; i < repeats_; ++i) {
      const Verdict verdict = symptom_.check == Check::history_independence
                                  ? confirm(c)
                                  : run(c, hang_ ? timeout_ * kHangPatience : timeout_);
      const bool turned_extreme = lead_.verdict.extreme.empty() && !verdict.extreme.empty();
      if (turned_extreme || !verdict.refusal.empty()) return std::nullopt;
      if (const Failure* failure = verdict.find(symptom_)) return failure->excess;
    }
    return 0;
  }

  Job& job_;
  const Target& target_;
  const Lead& lead_;
  Seconds timeout_;
  const std::function<bool()>& out_of_time_;
  const std::optional<Thorough>& thorough_;
  const Symptom& symptom_ = lead_.failure.symptom;
  bool hang_ = symptom_.check == Check::timeout;
  // A case of a model's size costs more than the usual budget, and halving it takes several runs.
  int64_t budget_ =
      std::max(thorough_ ? 5 * kShrinkBudget : kShrinkBudget, 16 * cost_of(lead_.c, {}));
  int64_t cost_ = 0;
  int repeats_ = 1;  ///< Runs that a case must pass.
  bool cut_short_ = false;
};

}  // namespace

int64_t cost_of(const Case& c, const Verdict& verdict) {
  int64_t elements = 0;
  for (const auto& [name, tensor] : c.tensors) elements += std::ssize(tensor.values);
  double terms = 1;
  for (const Axis& axis : axes_of(c)) {
    if (!contains(std::array{"value_dim", "segments", "pages", "page_size"}, axis.name))
      terms *= static_cast<double>(axis.size);
  }
  const Symptom* symptom = verdict.failures.empty() ? nullptr : &verdict.failures.front().symptom;
  // The emulator outlives the faults that it places, but an endless loop costs as much.
  const bool restarts = symptom != nullptr && kills_worker(*symptom) &&
                        (symptom->place.empty() || symptom->check == Check::timeout);
  return kCallCost + 2 * elements + static_cast<int64_t>(terms / 2) + (restarts ? kRestartCost : 0);
}

Finding describe_failure(const Case& c, const Verdict& verdict, const Failure& failure) {
  Finding finding{c, failure, symptoms_of(verdict), verdict.extreme};
  std::ranges::stable_partition(finding.symptoms,
                                [&](const Symptom& s) { return s == failure.symptom; });
  finding.seen_together = finding.symptoms;

  return finding;
}

Investigation investigate(Job& job, const Target& target, const Lead& lead, Seconds timeout,
                          const std::function<bool()>& out_of_time,
                          const std::optional<Thorough>& thorough) {
  const auto start = Clock::now();
  Inquiry inquiry(job, target, lead, timeout, out_of_time, thorough);
  Investigation result{inquiry.conclude(), inquiry.cost()};
  if (result.finding && result.finding->flaky &&
      lead.failure.symptom.check != Check::history_independence) {
    // It failed in a used worker and not in a new one, so earlier calls may be the cause.
    const Verdict verdict = job.run(target, lead.c, timeout, {Check::history_independence});
    if (!verdict.failures.empty() &&
        verdict.failures[0].symptom.check == Check::history_independence) {
      result = investigate(job, target, {lead.c, verdict, verdict.failures[0]}, timeout,
                           out_of_time, thorough);
      if (result.finding) result.finding->symptoms.push_back(lead.failure.symptom);
    }
  }
  if (!result.finding) return result;
  for (const Symptom& seen : symptoms_of(lead.verdict)) {
    result.finding->seen_together.push_back(seen);
    const bool follows = upstream_of(lead.verdict, seen) != nullptr && !result.finding->flaky;
    if (follows && !contains(result.finding->symptoms, seen))
      result.finding->symptoms.push_back(seen);
  }
  result.finding->shrink_seconds = Seconds(Clock::now() - start).count();
  return result;
}

}  // namespace kernfuzz
