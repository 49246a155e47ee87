#pragma once

#include <optional>
#include <span>
#include <vector>

#include "fuzz/campaign/campaign_options.hpp"
#include "fuzz/campaign/refusals.hpp"
#include "fuzz/campaign/side_failures.hpp"
#include "fuzz/campaign/tally.hpp"

namespace kernfuzz {

/// What became of one case.
struct CaseOutcome {
  int64_t index;  ///< -1 for the case of a known entry.
  Verdict verdict;
  int64_t cost;
  Triage triage;
  Names kinds;
  CaseTraits traits;
  std::shared_ptr<const Case> bad_case;  ///< The case, if it is among the worst failures so far.
  std::optional<RefusalCauses> refusal_causes;  ///< If the campaign is learning from refusals.
};

/// What a campaign has learnt of a target's refusals.
struct Avoidance {
  bool is_learning = false;
  RefusalCauses causes;
  /// For each domain that cases are drawn from: the same without those causes, if that leaves any.
  std::vector<std::optional<Domain>> domains;

  /// For the case of this number; null if nothing can be avoided there.
  const Domain* domain_for(int64_t number) const;
};

/// A case that a campaign does not draw.
struct GivenCase {
  Case c;
  Checks properties;
  bool is_saved = false;  ///< Then it is judged even if it is extreme.
};

/// The properties to check on the case of this number, given its `cost_of`.
Checks properties_due(int64_t index, int64_t cost);

/// Without what only the kernel before a patch did wrong.
Verdict of_the_target(Verdict verdict);

/// Draws, runs and judges the cases of a campaign. It refers to all that it is given.
class Trials {
 public:
  Trials(const Target& target, const CampaignOptions& options, const TargetReport& report,
         const Avoidance& avoidance, SideFailures& side_failures, Guide* guide)
      : target_(target),
        options_(options),
        findings_(report.findings),
        worst_failures_(report.worst_failures),
        avoidance_(avoidance),
        side_failures_(side_failures),
        guide_(guide) {}

  /// For the cases from the shard's case `first` on. One that `stop` forestalls has no outcome.
  std::vector<std::optional<CaseOutcome>> run(std::span<Job> jobs, int64_t first,
                                              std::span<const CaseId> ids,
                                              const StopSignals& stop) const;
  std::vector<std::optional<CaseOutcome>> run_given(std::span<Job> jobs, int64_t first,
                                                    std::span<const GivenCase> cases,
                                                    const StopSignals& stop) const;
  /// For experiments on these symptoms. It may outlive this.
  Tester tester(Job& job, const Symptoms& expected) const;
  /// Runs a case that an experiment met, outside any round.
  CaseOutcome try_again(Job& job, const FailingCase& failing, const StopSignals& stop) const;
  /// Against the findings as they are now.
  Triage triage_again(Job& job, const FailingCase& failing) const;
  /// Without the failures that do not count on an extreme input, unless such inputs were asked for.
  Verdict as_asked(Verdict verdict) const;

 private:
  struct Trial {
    int64_t index;
    Case c;
    bool steered;
    int64_t cost;
    Checks properties;
    bool is_saved = false;
    bool avoids_refusals = false;
  };

  /// Empty if this one is to be drawn as usual.
  std::optional<Case> case_avoiding_refusals(CaseId id) const;
  Trial draw(Job& job, int64_t index, CaseId id) const;
  /// Returns whether it changed the case.
  bool steer(const Domain& domain, Case& c, int64_t index) const;
  Seconds patience_for(const Case& c) const;
  bool is_familiar(const Case& c, const Symptom& symptom) const;
  /// As `tester`, with little patience for a case that looks like a finding that hangs.
  Tester brisk_tester(Job& job, const Verdict& verdict) const;
  /// A time-out with little patience is no hang.
  void confirm_hangs(Job& job, Triage& triage) const;
  bool can_wait_for_batch(const Case& c) const;
  Verdict run_first(Job& job, const Trial& trial, const StopSignals& stop) const;
  CaseOutcome conclude(Job& job, const Trial& trial, Verdict verdict,
                       std::span<const Removal> tried, const StopSignals& stop) const;
  CaseOutcome try_alone(Job& job, const Trial& trial, const StopSignals& stop) const;
  /// In these three, `stop` may cut the work short. Then there are fewer results, or no removals.
  std::vector<Verdict> examine_together(Job& job, std::span<const Case* const> cases,
                                        const std::function<Checks(size_t)>& properties,
                                        const std::function<bool()>& stop) const;
  void try_removals(Job& job, std::span<std::vector<Removal>> lists,
                    const std::function<bool()>& stop) const;
  std::vector<CaseOutcome> try_together(Job& job, std::span<Trial> trials,
                                        const StopSignals& stop) const;

  const Target& target_;
  const CampaignOptions& options_;
  const std::vector<Finding>& findings_;
  const WorstFailures& worst_failures_;
  const Avoidance& avoidance_;
  SideFailures& side_failures_;
  Guide* guide_;
};

}  // namespace kernfuzz
