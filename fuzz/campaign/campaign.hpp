#pragma once

#include <functional>
#include <memory>
#include <span>

#include "fuzz/campaign/compile_budget.hpp"
#include "fuzz/campaign/tally.hpp"
#include "fuzz/campaign/thresholds.hpp"
#include "fuzz/campaign/trials.hpp"
#include "fuzz/findings/known_list.hpp"

namespace kernfuzz {

/// Fuzzes one target, in rounds. Within a round the findings stand still, so each case's fate
/// depends on its number alone, and not on how many jobs share the work.
class Campaign {
 public:
  /// `target` must outlive it, and so must `guide`, which if given takes the place of the seed.
  /// Throws InputError if the known list does not fit the target.
  Campaign(const Target& target, CampaignOptions options, Guide* guide = nullptr);

  /// Runs the next round of its own cases, cut off at `case_limit` in all. `on_change` is called
  /// each time the findings change.
  std::vector<CaseOutcome> run_round(
      std::span<Job> jobs, int64_t case_limit, const StopSignals& stop,
      const std::function<void()>& on_change = [] {});
  /// Runs these cases as a round. An outcome's index is that of its case among them.
  std::vector<CaseOutcome> run_given(
      std::span<Job> jobs, std::span<const GivenCase> cases, const StopSignals& stop,
      const std::function<void()>& on_change = [] {});

  /// Follows up failures that experiments met, and those met in doing so, until the run has failed.
  void pursue_side_failures(
      Job& job, std::vector<SideFailure> failures, const StopSignals& stop,
      const std::function<void()>& on_change = [] {});

  /// How many of its own cases it has drawn.
  int64_t drawn() const { return next_index_; }
  TargetReport& report() { return report_; }
  const TargetReport& report() const { return report_; }

 private:
  Trials trials() const;
  void review_known_list(Job& job, const StopSignals& stop, const std::function<void()>& on_change);
  std::vector<CaseOutcome> conclude_round(Job& job, std::vector<std::optional<CaseOutcome>> slots,
                                          const StopSignals& stop,
                                          const std::function<void()>& on_change);
  void pursue(Job& job, const CaseOutcome& outcome, const StopSignals& stop,
              const std::function<void()>& on_change);
  bool can_afford(const FailingCase& failing, const StopSignals& stop) const;
  /// Shrinks it, and adds it to the findings or to a known one. False if the findings are as
  /// before.
  bool add_failing_case(Job& job, const FailingCase& failing, int64_t failures,
                        const StopSignals& stop);
  void update_steering(Job& job, const StopSignals& stop);
  void learn_from_refusals(std::span<const CaseOutcome> outcomes);
  /// Searches if that is due, and queues the cases beside what it finds.
  void look_for_thresholds(Job& job, const StopSignals& stop);
  void follow_up(Job& job, const FailedProbe& probe, const StopSignals& stop);
  /// Runs up to `most` of the next cases, and counts them as drawn.
  std::vector<std::optional<CaseOutcome>> run_next(std::span<Job> jobs, int64_t most,
                                                   const StopSignals& stop);

  const Target* target_;
  CampaignOptions options_;
  Guide* guide_;
  CompileBudget budget_;
  TargetReport report_;
  RefusalLearner refusals_;
  Avoidance avoidance_;
  std::vector<GivenCase> queued_;  ///< They take the place of the next cases.
  int64_t searched_at_ = 0;        ///< `next_index_` at the last search for thresholds.
  /// All of them: the smallest for a symptom may be of a known fault, and another one new.
  std::vector<SideFailure> probe_failures_;
  std::unique_ptr<SideFailures> side_failures_ = std::make_unique<SideFailures>();
  int64_t next_index_ = 0;  ///< Among this shard's cases.
  int64_t fuzzing_cost_ = 0;
  int64_t fruitless_cost_ = 0;  ///< Of shrinks that told nothing new.
};

}  // namespace kernfuzz
