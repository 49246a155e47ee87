// Tells, by experiment, which failures the entries of a known list account for.
#pragma once

#include <optional>
#include <span>

#include "fuzz/campaign/tally.hpp"
#include "fuzz/findings/known_list.hpp"
#include "fuzz/findings/triage.hpp"

namespace kernfuzz {

bool concerns(const KnownEntry& entry, const Target& target);

/// Throws InputError if an entry for this target has a need that the target does not know.
void check_known_list(const KnownList& list, const Target& target);

/// An entry as a known finding, from what the list says alone.
Finding as_listed(const KnownEntry& entry);

/// What an entry's own case does today.
struct EntryState {
  Finding finding;  ///< With `known` set, and with `runs` if the case did not fail in its way.
  Verdict verdict;
  bool fixed = false;
  std::string doubt;  ///< If not empty: why it cannot be told whether it is fixed.
};

EntryState run_entry(const KnownEntry& entry, const Tester& tester,
                     const std::function<bool()>& stop);

/// What became of a target's entries.
struct KnownReview {
  /// Those that are not fixed, as findings for `triage`. Each has `known` set, unless it has grown.
  std::vector<Finding> standing;
  /// These account for nothing any more: a failure like theirs is a new one.
  std::vector<FixedFinding> fixed;
  /// The entries' cases that fail. One may have begun to fail in another way, or without a need.
  std::vector<std::pair<Case, Verdict>> failing;
  Names untested;  ///< As in `TargetReport`.
  Names notes;
};

/// Runs each entry's case, and the sample that tells whether its fault has grown.
KnownReview review_known(const KnownList& list, const Target& target, const Tester& tester,
                         const std::function<bool()>& stop);

/// Whether a known one among these might have this failure as a variant.
bool resembles_known(std::span<const Finding> findings, const Failure& failure);

/// The known finding that a shrunk one is a case of. It must list the symptom. If the shrunk one
/// lacks some of its needs, its own case must still pass without each; otherwise the fault is wider
/// than it was.
std::optional<size_t> find_known(const Tester& tester, std::span<const Finding> findings,
                                 const Finding& fresh);

}  // namespace kernfuzz
