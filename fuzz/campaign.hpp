#pragma once

#include <functional>
#include <span>

#include "fuzz/compile_budget.hpp"
#include "fuzz/known_list.hpp"
#include "fuzz/shard.hpp"
#include "fuzz/tally.hpp"
#include "fuzz/triage.hpp"
#include "properties/generators.hpp"

namespace kernfuzz {

struct CaseOutcome;
class Trials;

struct CampaignOptions {
  uint64_t seed = 0;
  Inputs inputs = Inputs::ordinary;
  Seconds timeout{10};            ///< For one call of a kernel.
  bool count_conditions = false;  ///< Fills `Tally::reached`, which costs time.
  Shard shard;
  const KnownList* known = nullptr;  ///< It must outlive the campaign.
  /// If not empty: the parts of the target's domain that cases are drawn from.
  std::vector<Domain> aimed;
};

/// Chooses cases by what became of earlier ones. Each job calls it from a thread of its own.
class Guide {
 public:
  Guide() = default;
  Guide(const Guide&) = delete;
  Guide& operator=(const Guide&) = delete;
  virtual ~Guide() = default;

  virtual Case next(Job& job) = 0;
  /// About the job's last case. It is not called if that case was not run as it was given.
  virtual void learn(Job& job, const Case& c, const Verdict& verdict,
                     const std::optional<Trace>& trace) = 0;
};

/// Both may be called from any thread.
struct StopSignals {
  std::function<bool()> no_more_cases = [] { return false; };
  std::function<bool()> no_more_shrinking = [] { return false; };
};

/// Fuzzes one target, in rounds. Within a round the findings stand still, so each case's fate
/// depends on its number alone, and not on how many jobs share the work.
class Campaign {
 public:
  /// `target` must outlive it, and so must `guide`, which if given takes the place of the seed.
  /// Throws InputError if the known list does not fit the target.
  Campaign(const Target& target, CampaignOptions options, Guide* guide = nullptr);

  /// Runs the next round, cut off at `case_limit` cases in all. `on_change` is called each time the
  /// findings change.
  void run_round(
      std::span<Job> jobs, int64_t case_limit, const StopSignals& stop,
      const std::function<void()>& on_change = [] {});

  TargetReport& report() { return report_; }
  const TargetReport& report() const { return report_; }
  /// Ends the campaign. Each entry of the known list is one finding, however many forms it took.
  TargetReport finish() &&;

 private:
  Trials trials() const;
  Runner runner(Job& job) const;
  void count(const std::vector<size_t>& joined);
  bool can_afford(const Lead& lead, const StopSignals& stop) const;
  void pursue(Job& job, const CaseOutcome& outcome, const StopSignals& stop,
              const std::function<void()>& on_change);
  void review_known_list(Job& job, const StopSignals& stop, const std::function<void()>& on_change);
  bool add_if_known(Job& job, const Finding& fresh);
  void update_steering();

  std::span<const Finding> entries() const { return std::span(report_.findings).first(entries_); }

  const Target* target_;
  CampaignOptions options_;
  Guide* guide_;
  CompileBudget budget_;
  TargetReport report_;
  /// The findings begin with this many entries of the known list, and then variants of those.
  size_t entries_ = 0;
  std::vector<size_t> entry_of_variant_;
  int64_t next_index_ = 0;  ///< Among this shard's cases.
  int64_t fuzzing_cost_ = 0;
  int64_t fruitless_cost_ = 0;  ///< Of shrinks that added no finding.
};

}  // namespace kernfuzz
