// What a campaign is given.
#pragma once

#include <functional>

#include "fuzz/campaign/shard.hpp"
#include "fuzz/campaign/tester.hpp"
#include "fuzz/findings/known_list.hpp"
#include "properties/generate/generators.hpp"

namespace kernfuzz {

/// Each may be called from any thread. They turn true in this order.
struct StopSignals {
  std::function<bool()> no_more_cases = [] { return false; };
  std::function<bool()> no_more_shrinking = [] { return false; };
  /// Not even to tell whether a failure is a known one.
  std::function<bool()> no_more_calls = [] { return false; };
};

/// A case about to be run for the first time.
struct FirstRun {
  int64_t index;  ///< As `CaseOutcome::index`.
  const Case& c;
  Checks properties;
  Seconds patience;
  bool is_saved;  ///< As in `GivenCase`.
};

/// Runs a campaign's cases on the kernel before a patch too. Each failure then has its `Effect`.
class Baseline {
 public:
  Baseline() = default;
  Baseline(const Baseline&) = delete;
  Baseline& operator=(const Baseline&) = delete;
  virtual ~Baseline() = default;

  /// For experiments on both kernels.
  virtual Tester tester(Job& job) = 0;
  /// A failure is `added` only once experiments have failed to show it in the old kernel, or if it
  /// `is_familiar`.
  virtual Verdict try_case(Job& job, const FirstRun& run, const Familiar& is_familiar,
                           const StopSignals& stop) = 0;
};

struct CampaignOptions {
  uint64_t seed = 0;
  Inputs inputs = Inputs::ordinary;
  Seconds timeout{10};            ///< For one call of a kernel.
  bool count_conditions = false;  ///< Fills `Tally::reached`, which costs time.
  Shard shard;
  const KnownList* known = nullptr;  ///< It must outlive the campaign.
  /// If not empty: the domains that cases are drawn from in turn, in place of the target's.
  std::vector<Domain> aimed;
  Baseline* baseline = nullptr;  ///< It must outlive the campaign.
};

/// The domain that the case of this number is drawn from.
inline const Domain& domain_for(const Target& target, const CampaignOptions& options,
                                int64_t number) {
  return options.aimed.empty() ? target.domain : options.aimed[number % options.aimed.size()];
}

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

}  // namespace kernfuzz
