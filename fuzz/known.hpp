// Tells, by experiment, which failures the entries of a known list account for.
#pragma once

#include <optional>
#include <span>

#include "fuzz/known_list.hpp"
#include "fuzz/tally.hpp"
#include "fuzz/triage.hpp"

namespace kernfuzz {

/// Throws InputError if an entry for this target has a need that the target does not know.
void check_known_list(const KnownList& list, const Target& target);

/// What became of the cases of a target's entries.
struct KnownReview {
  /// Those that still fail, as findings for `triage`. Each has `known` set.
  std::vector<Finding> standing;
  std::vector<Verdict> verdicts;  ///< Of each of those.
  /// These account for nothing any more: a failure like theirs is a new one.
  std::vector<FixedFinding> fixed;
};

KnownReview review_known(const KnownList& list, const Target& target, const Runner& run);

/// Whether one of these might have this symptom as a variant, which is then worth shrinking for.
bool resembles_known(std::span<const Finding> standing, const Symptom& symptom);

/// The entry that a shrunk finding is a variant of: one whose needs are the finding's too, but for
/// those that chance decides. The entry's own case must still pass without each of those; if it
/// does not, the finding is of a new and wider fault.
std::optional<size_t> find_known(const Domain& domain, std::span<const Finding> standing,
                                 const Finding& fresh, const Runner& run);

}  // namespace kernfuzz
