#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cases/files.hpp"
#include "explain/explanation.hpp"
#include "properties/checks.hpp"
#include "properties/needs.hpp"

namespace kernfuzz {

/// One cause of failures on one target.
struct Finding {
  Case smallest;
  Failure failure;    ///< Of `smallest`.
  Symptoms symptoms;  ///< That of `failure` first, then the other ways in which the cause shows.
  std::string extreme;
  Analysis analysis;

  Explanation explanation;

  std::optional<Case> original;
  Symptoms seen_together;  ///< Every symptom of the cases that were shrunk for this finding.
  double shrink_seconds = 0;
  double found_at = 0;     ///< Seconds into its run at which it was first saved, shrunk.
  bool cut_short = false;  ///< Shrinking ran out of time.
  bool flaky = false;      ///< The case passed when it was run again, so it was not shrunk.
  int runs = 0;            ///< If not 0: how often its case was run, to learn how often it fails.
  int failed_runs = 0;

  int64_t first_case = 0;  ///< How many cases had run when it was first seen.
  int64_t failures = 0;    ///< Generated cases that it accounts for.
  int shrinks = 1;
  bool established = false;  ///< Most new cases are steered away from it.

  std::optional<std::string> known;  ///< Why it is accepted, if a known list has it.
  Path path;                         ///< Where `smallest` is saved.

  /// The case to show and to save.
  const Case& repro() const { return failure.malformed ? *failure.malformed : smallest; }
};

/// Whether the worker is lost with each such failure, which makes it costly.
bool kills_worker(const Symptom& symptom);

bool is_gradient(const Symptom& symptom);
/// Whether this is one of its symptoms. Those of a known finding may be globs.
bool shows(const Finding& finding, const Symptom& symptom);

Symptoms symptoms_of(const Verdict& verdict);
/// The failure of the forward pass that this symptom most likely follows from; null if none does.
const Failure* upstream_of(const Verdict& verdict, const Symptom& symptom);

/// Adds a finding to the list, or merges it with those that have the same cause. A known
/// finding is left as it is, and where it is.
void add_finding(const Domain& domain, std::vector<Finding>& findings, Finding finding);

/// Whether both need something that two faults of one kernel would seldom share.
bool share_a_distinctive_need(const Domain& domain, const Finding& a, const Finding& b);
/// The needs of `old` that `fresh` does without, if each is one that the choice of the case to
/// shrink can decide: an exact dtype, a magnitude, a small size, or a size within a factor of 4.
std::optional<Needs> needs_lost_by_chance(const Domain& domain, const Finding& old,
                                          const Finding& fresh);

/// Orders findings from the worst to the mildest.
bool is_worse(const Finding& a, const Finding& b);

/// Below this excess a failure is too near its bound to make a convincing repro.
inline constexpr double kConvincingExcess = 4;

}  // namespace kernfuzz
