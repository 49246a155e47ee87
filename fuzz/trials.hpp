#pragma once

#include <optional>
#include <span>
#include <vector>

#include "fuzz/campaign.hpp"

namespace kernfuzz {

/// What became of one case.
struct CaseOutcome {
  int64_t index;  ///< -1 for the case of a known entry.
  Verdict verdict;
  int64_t cost;
  Triage triage;
  Names kinds;
  CaseTraits traits;
};

/// Draws, runs and judges the cases of a campaign. It refers to all that it is given.
class Trials {
 public:
  Trials(const Target& target, const CampaignOptions& options, const std::vector<Finding>& findings,
         Guide* guide)
      : target_(target), options_(options), findings_(findings), guide_(guide) {}

  /// For the cases from the shard's case `first` on. One that `stop` forestalls has no outcome.
  std::vector<std::optional<CaseOutcome>> run(std::span<Job> jobs, int64_t first,
                                              std::span<const CaseId> ids,
                                              const std::function<bool()>& stop) const;
  /// Runs any case, with little patience if it looks like a finding that hangs. It may outlive
  /// this.
  Runner runner(Job& job) const;

 private:
  struct Trial {
    int64_t index;
    Case c;
    bool steered;
    int64_t cost;
  };

  Trial draw(Job& job, int64_t index, CaseId id) const;
  /// Returns whether it changed the case.
  bool steer(const Domain& domain, Case& c, int64_t index) const;
  Seconds patience_for(const Case& c) const;
  bool is_familiar(const Case& c, const Symptom& symptom) const;
  Checks properties_of(const Trial& trial) const;
  bool can_wait_for_batch(const Case& c) const;
  Verdict as_asked(Verdict verdict) const;
  CaseOutcome conclude(Job& job, const Trial& trial, Verdict verdict,
                       std::span<const Removal> tried) const;
  CaseOutcome try_alone(Job& job, const Trial& trial) const;
  /// In these three, `stop` may cut the work short. Then there are fewer results, or no removals.
  std::vector<Verdict> examine_together(Job& job, std::span<const Case* const> cases,
                                        const std::function<Checks(size_t)>& properties,
                                        const std::function<bool()>& stop) const;
  void try_removals(Job& job, std::span<std::vector<Removal>> lists,
                    const std::function<bool()>& stop) const;
  std::vector<CaseOutcome> try_together(Job& job, std::span<Trial> trials,
                                        const std::function<bool()>& stop) const;

  const Target& target_;
  const CampaignOptions& options_;
  const std::vector<Finding>& findings_;
  Guide* guide_;
};

}  // namespace kernfuzz
