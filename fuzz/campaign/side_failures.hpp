// Shrinking and triage make many calls, and look for one symptom in each. Any other failure that
// they meet must not be lost, since it may be the only sight of a rare fault.
#pragma once

#include <mutex>

#include "fuzz/findings/triage.hpp"

namespace kernfuzz {

struct SideFailure {
  FailingCase failing;
  bool repeats;
};

class SideFailures {
 public:
  /// A tester that keeps here each failure which could fail the run, unless the experiment is about
  /// it (`expected`) or a finding may account for it. For a known finding, having the symptom is
  /// not enough. The tester refers to this and to the findings. Any thread may use one.
  Tester watch(const Tester& tester, Symptoms expected, const std::vector<Finding>& findings);
  /// For each symptom, the smallest case that repeats and the smallest that does not.
  std::vector<SideFailure> take();
  void keep(SideFailure seen);

 private:
  std::mutex mutex_;
  std::vector<SideFailure> kept_;
};

/// Whether these findings are sure to fail the run.
bool any_fails_the_run(std::span<const Finding> findings);

}  // namespace kernfuzz
