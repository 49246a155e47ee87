#pragma once

#include <map>
#include <memory>

#include "properties/check/checks.hpp"

namespace kernfuzz {

/// Of a run's cases that gave wrong numbers, those that were furthest past their bounds. A looser
/// declaration is suggested only if it clears them all.
class WorstFailures {
 public:
  /// Whether `add` would keep the case.
  bool wants(const Case& c, const Verdict& verdict) const;
  void add(std::shared_ptr<const Case> c, const Verdict& verdict);
  /// The worst is first.
  std::vector<const Case*> cases() const;

 private:
  std::multimap<double, std::shared_ptr<const Case>, std::greater<>> by_excess_;
};

}  // namespace kernfuzz
