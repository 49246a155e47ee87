#pragma once

#include <map>
#include <string>
#include <vector>

#include "fuzz/finding.hpp"
#include "fuzz/target.hpp"

namespace kernfuzz {

/// What became of the cases that one target was given.
struct Tally {
  int64_t judged = 0;
  int64_t refused = 0;
  int64_t ill_conditioned = 0;  ///< They passed, but so would a wrong result.

  int64_t failed = 0;      ///< Among the judged.
  int64_t unexamined = 0;  ///< Failures that there was no time left to assign to a finding.
  int64_t elements = 0;
  int64_t ill_conditioned_elements = 0;
  int64_t sampled = 0;             ///< Cases too large to judge whole.
  int64_t sampled_elements = 0;    ///< Theirs that were judged exactly; they are among `elements`.
  int64_t skipped_elements = 0;    ///< Theirs that had only the cheap checks.
  double worst_passing_share = 0;  ///< The greatest error over bound in a case that passed.
  std::map<std::string, int64_t> refusals;  ///< By reason.
  /// If asked for: the judged cases of each kind of input, by its id. Absent means none.
  std::optional<std::map<std::string, int64_t>> reached;

  int64_t cases() const { return judged + refused + ill_conditioned; }
  /// `kinds` are those of the case, and count only if `reached` is there.
  void add(const Verdict& verdict, const Names& kinds = {});
};

/// An entry of a known list whose case no longer fails in its way.
struct FixedFinding {
  Symptom symptom;
  std::string reason;
  Path path;  ///< Of its case.
};

/// The outcome of a command for one target.
struct TargetReport {
  const Target* target = nullptr;
  Tally tally;
  std::vector<Finding> findings;
  std::vector<FixedFinding> fixed;

  /// Whether there is one that no known list has.
  bool has_new_finding() const;
};

}  // namespace kernfuzz
