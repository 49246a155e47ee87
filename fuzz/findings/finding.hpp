#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/base/files.hpp"
#include "core/cases/behaviour.hpp"
#include "fuzz/explain/explanation.hpp"
#include "fuzz/findings/signature.hpp"

namespace kernfuzz {

/// A finding is one fault of one target: its signature, with a case that shows it and what else is
/// known of it.
struct Finding : Signature {
  Case smallest;
  Failure failure;  ///< Of `smallest`. Its symptom is the first of the signature's.
  std::string extreme;

  /// Other shrunk cases were found to be of this fault, and these are their signatures.
  std::vector<Signature> variants;
  /// Findings that showed only where this one does, once a run is over. See `nest_findings`.
  std::vector<Finding> related;
  std::optional<Behaviour> behaviour;
  std::string growth;  ///< If not empty: it is a known fault that has grown, in this way.
  Explanation explanation;

  std::optional<Case> original;
  double shrink_seconds = 0;
  double found_at = 0;     ///< Seconds into its run at which it was first saved, shrunk.
  bool cut_short = false;  ///< Shrinking ran out of time.
  /// There was no time to test its needs either, so all that holds of its case is taken for one.
  bool needs_assumed = false;
  int runs = 0;  ///< If not 0: how often its case was run, to learn how often it fails.
  int failed_runs = 0;

  int64_t first_case = 0;  ///< How many cases had run when it was first seen.
  int64_t failures = 0;    ///< Generated cases that it accounts for.
  int shrinks = 1;
  bool established = false;  ///< Most new cases are steered away from it.

  std::optional<std::string> known;  ///< Why it is accepted, if a known list has it.
  Path path;                         ///< Where `smallest` is saved.

  /// The case to show and to save.
  const Case& repro() const { return failure.malformed ? *failure.malformed : smallest; }
  bool has_grown() const { return !growth.empty(); }
  /// Its own signature, and its variants.
  std::vector<const Signature*> signatures() const;
};

/// The finding that a failing case is as it stands, with `failure` as its only symptom.
Finding finding_of(const Case& c, const Verdict& verdict, const Failure& failure);
/// The same, with the other symptoms of the case too, though no experiment has tied them to it.
Finding describe_failure(const Case& c, const Verdict& verdict, const Failure& failure);

/// Adds a finding to the end of the list, merged with those that are of the same fault. One that is
/// known, or is a known one that has grown, is left as it is and where it is.
void add_finding(const Domain& domain, std::vector<Finding>& findings, Finding finding);

/// Orders findings from the worst to the mildest.
bool is_worse(const Finding& a, const Finding& b);

/// Below this excess a failure is too near its bound to make a convincing repro.
inline constexpr double kConvincingExcess = 4;

}  // namespace kernfuzz
