// Sorts the failures of both kernels into findings: new, shared and fixed.
#pragma once

#include <functional>

#include "verify/comparison.hpp"
#include "verify/ledger.hpp"
#include "verify/probes.hpp"

namespace kernfuzz {

/// A case that has run on both kernels.
struct PairTrial {
  Case c;
  PairVerdict both;
  /// Against the findings as they stood at the start of its round.
  Triage regressed;
  Triage shared;
  Triage fixed;
};

class Docket {
 public:
  /// `pair` is where it shrinks.
  Docket(const Pair& pair, std::function<bool()> out_of_time)
      : pair_(pair), out_of_time_(std::move(out_of_time)) {}

  /// Runs a case, in any thread's pair of workers. Safe beside other const calls.
  PairTrial try_case(const Pair& pair, Case c, const Checks& properties) const;
  /// Counts the trials' failures under their findings, and shrinks those that have none.
  std::vector<CaseChange> file(const std::vector<const PairTrial*>& trials);
  /// The patch is said to fix this case, which the old kernel fails.
  void claim(const PairTrial& trial, const Path& path);

  /// Whether this case is likely to show a crash or a hang that has been seen often enough.
  bool is_costly(const Case& c) const;
  Probes& probes() { return probes_; }
  const Probes& probes() const { return probes_; }

  /// Fills in the findings, and the counts of failures that gave none.
  void close(Comparison& comparison) const;

 private:
  struct Claim {
    Path path;
    Finding finding;                   ///< Of the old kernel.
    std::optional<Finding> unchanged;  ///< If the patched kernel fails the very case.
  };
  struct Stray {
    Finding example;
    int64_t count = 0;
  };

  CaseChange file_new_failure(const PairTrial& trial);
  CaseChange file_refusal(const PairTrial& trial);
  void pursue(Ledger& ledger, const Side& side, const Case& c, const Verdict& verdict,
              bool counted);
  void pursue_shared(const Case& c, const Symptom& symptom);
  void keep_stray(const PairTrial& trial, const Failure& failure);
  void close_claims(Comparison& comparison) const;
  void close_fixed(Comparison& comparison) const;

  Pair pair_;
  std::function<bool()> out_of_time_;
  Ledger regressed_;
  Ledger shared_;
  Ledger fixed_;
  std::vector<Finding> refused_;
  std::vector<Claim> claims_;
  std::vector<Stray> strays_;  ///< Failures of the patched kernel alone that did not come again.
  Symptoms seen_before_;       ///< Every symptom that the old kernel has shown.
  Probes probes_;
  int64_t running_cost_ = 0;
  int64_t unexamined_ = 0;
};

}  // namespace kernfuzz
