#pragma once

#include <functional>
#include <span>

#include "fuzz/tally.hpp"
#include "fuzz/triage.hpp"
#include "properties/generators.hpp"

namespace kernfuzz {

struct CampaignOptions {
  uint64_t seed = 0;
  Inputs inputs = Inputs::ordinary;
  Seconds timeout{10};            ///< For one call of a kernel.
  bool count_conditions = false;  ///< Fills `Tally::reached`, which costs time.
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
  /// `target` must outlive it.
  Campaign(const Target& target, CampaignOptions options);

  /// Runs the next round, cut off at `case_limit` cases in all. `on_change` is called each time the
  /// findings change.
  void run_round(
      std::span<Job> jobs, int64_t case_limit, const StopSignals& stop,
      const std::function<void()>& on_change = [] {});

  TargetReport& report() { return report_; }
  const TargetReport& report() const { return report_; }

 private:
  struct Outcome {
    int64_t index;
    Verdict verdict;
    int64_t cost;
    Triage triage;
    Names kinds;
  };

  Case next_case(int64_t index) const;
  Runner runner(Job& job) const;
  Outcome try_case(Job& job, int64_t index) const;
  void count(const std::vector<size_t>& joined);
  bool can_afford(const Lead& lead, const StopSignals& stop) const;
  void pursue(Job& job, const Outcome& outcome, const StopSignals& stop,
              const std::function<void()>& on_change);
  void update_steering();

  const Target* target_;
  CampaignOptions options_;
  rc::Gen<Case> generator_;
  TargetReport report_;
  int64_t next_index_ = 0;
  int64_t fuzzing_cost_ = 0;
  int64_t fruitless_cost_ = 0;  ///< Of shrinks that added no finding.
};

}  // namespace kernfuzz
