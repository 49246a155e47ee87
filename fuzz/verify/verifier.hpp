// Runs the same cases on a kernel before and after a patch: saved ones, generated ones, and ones
// around each failure.
#pragma once

#include <functional>
#include <span>

#include "fuzz/campaign/campaign.hpp"
#include "fuzz/verify/comparison.hpp"

namespace kernfuzz {

struct VerifyOptions {
  uint64_t seed = 0;
  int64_t cases = 0;  ///< To generate. As many again may be probes, and as many guided by coverage.
  Seconds timeout{10};
  bool count_kinds = false;  ///< Fills `Tally::reached`.
  std::vector<Path> corpus;  ///< Files of another op are skipped.
  std::vector<Case> timed;   ///< They will be timed, so they are judged too.
  std::vector<Path> fixes;   ///< Cases that the patch is said to fix.
  /// Whether one that passes before the patch is no error, since it may fail on another GPU.
  bool fixes_may_pass = false;
  /// If not empty, every other generated case is from one of these, in turn.
  std::vector<Domain> aimed;
};

struct Kernels {
  const Target& before;
  const Target& after;
  std::span<const Target> traced;  ///< Builds that report their coverage, the patched one first.
};

/// Throws InputError.
void expect_same_op(const Target& before, const Target& after);

/// Each thread has one job of each side. The result has all but names, times and speed, and does
/// not depend on the number of jobs. `on_round` is given the number of cases so far, first once the
/// saved ones have run. Throws InputError for a bad file, and for a case to fix that does not fail.
Comparison compare_targets(const Kernels& kernels, std::span<Job> before_jobs,
                           std::span<Job> after_jobs, const VerifyOptions& options,
                           const StopSignals& stop, const std::function<void(int64_t)>& on_round);

}  // namespace kernfuzz
