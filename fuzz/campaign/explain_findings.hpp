#pragma once

#include <functional>

#include "fuzz/campaign/tally.hpp"

namespace kernfuzz {

/// Runs the experiments of `explain`, within a budget of work and until `stop`.
Explanation explain_finding(Job& job, const Target& target, const Finding& finding, Seconds timeout,
                            const std::function<bool()>& stop,
                            std::vector<const Case*> other_failures = {});

/// Fills in each finding's `explanation`. Those that are not known come first, and all of them
/// together get half a minute at most; or one second, while `hurry` is true.
void explain_findings(Job& job, std::span<TargetReport> reports, Seconds timeout,
                      const std::function<bool()>& hurry);

}  // namespace kernfuzz
