// What a comparison's findings amount to, once no more cases will run: which are new, which shared,
// which fixed, and which the patch was said to fix and did not.
#pragma once

#include "fuzz/verify/comparison.hpp"
#include "fuzz/verify/pair.hpp"

namespace kernfuzz {

/// A case that the old kernel fails, and that the patch is said to fix.
struct Claim {
  Path path;
  Finding finding;                   ///< Of the old kernel alone.
  std::optional<Finding> unchanged;  ///< If the patched kernel fails the very case.
};

/// Moves each of the campaign's findings to its list in `comparison`.
void sort_findings(const Pair& pair, std::vector<Finding> findings,
                   const std::vector<Claim>& claims, const std::function<bool()>& stop,
                   Comparison& comparison);

/// Makes a new failure of each call that the patched kernel lost while it was timed, unless it is
/// like a finding. The timed cases were compared first, so the old kernel's failures on them are
/// findings.
void add_failures_in_timing(Comparison& comparison);

}  // namespace kernfuzz
