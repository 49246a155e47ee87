// Leads some of a comparison's cases toward code that no case has reached. It has the guided
// engine's feedback and mutations; but unlike libFuzzer it repeats from a seed, as a gate must.
#pragma once

#include <set>

#include "fuzz/guided/features.hpp"
#include "fuzz/guided/hints.hpp"

namespace kernfuzz {

class CoverageGuide {
 public:
  bool empty() const { return kept_.empty(); }
  /// Keeps the case if it has a new feature.
  void learn(const Case& c, const Features& features, const std::vector<Hint>& hints);
  /// Depends only on the seed and on the calls so far. Each new hint is tried soon.
  Case draw(const Domain& domain, uint64_t seed);

 private:
  std::vector<bool> seen_ = std::vector<bool>(kFeatureCount);
  std::vector<Case> kept_;
  std::vector<size_t> reached_code_;  ///< Those of `kept_` that did.
  std::set<Hint> known_hints_;
  /// Each with the case whose run gave it, which is known to reach that comparison.
  std::vector<std::pair<Hint, Case>> hints_;
  size_t hints_tried_ = 0;
};

}  // namespace kernfuzz
