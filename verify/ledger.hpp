// The findings of one kind, such as those that a patch fixed, and what it has cost to keep them.
#pragma once

#include <functional>

#include "verify/pair.hpp"

namespace kernfuzz {

class Ledger {
 public:
  const std::vector<Finding>& findings() const { return findings_; }
  /// With those of calls that are malformed on purpose, unless a generated one says the same.
  std::vector<Finding> all_findings() const;

  /// Whether the findings account for the failures in `verdict`. Safe beside other const calls.
  Triage sort(const Side& side, const Case& c, const Verdict& verdict) const;
  void count(const Triage& triage);
  /// Whether to spend time on this failure, given what has been spent on running cases.
  bool can_afford(const Symptom& symptom, int64_t running_cost) const;
  /// Returns whether it is a cause of its own, and not merged with one that was there.
  bool add(const Domain& domain, Finding finding, int64_t cost);
  /// Time that went on this symptom, and gave no finding.
  void waste(const Symptom& symptom, int64_t cost);

 private:
  std::vector<Finding> findings_;
  std::vector<Finding> malformed_;  ///< They have no needs, so nothing can join them.
  Symptoms wasted_on_;
  int64_t wasted_ = 0;
};

}  // namespace kernfuzz
