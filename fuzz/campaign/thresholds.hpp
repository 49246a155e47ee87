// Finds the sizes at which a kernel takes another path, such as a split over keys or a smaller
// block. Random sizes seldom meet such a threshold, and faults gather on both sides of it.
#pragma once

#include <functional>
#include <vector>

#include "fuzz/campaign/trials.hpp"

namespace kernfuzz {

/// Whether a campaign searches once it has drawn this many cases, and last did so at `searched_at`.
bool is_search_due(int64_t drawn, int64_t searched_at);

/// A call that the search itself made.
struct FailedProbe {
  Case c;
  Verdict verdict;
};

struct ThresholdSearch {
  std::vector<Threshold> thresholds;
  std::vector<GivenCase> cases;  ///< On both sides of each.
  std::vector<FailedProbe> failures;
};

/// Lengthens each axis of a small case, and bisects where the kernels launched, the code reached or
/// the bits of the first rows change. `domain` may be narrower than the target's.
ThresholdSearch search_thresholds(Job& job, const Target& target, const Domain& domain,
                                  uint64_t seed, Seconds timeout,
                                  const std::function<bool()>& stop);

}  // namespace kernfuzz
