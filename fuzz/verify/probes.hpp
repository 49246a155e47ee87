// Cases around the failures of the old kernel, where a first fix is often partial or breaks a
// neighbour.
#pragma once

#include <optional>
#include <vector>

#include "properties/check/checks.hpp"
#include "properties/declare/domain.hpp"

namespace kernfuzz {

struct Probe {
  size_t focus;
  Case c;
  Check check;  ///< That which the focus fails, so that a property is run too.
};

class Probes {
 public:
  bool empty() const { return foci_.empty(); }

  /// Failures that a patch is said to fix get half of all probes.
  void add_focus(const Symptom& symptom, std::vector<Case> cases, bool claimed = false);
  /// If the old kernel fails a probe as it does its focus, later ones may start from it, and so get
  /// farther.
  void learn(const Probe& probe, const Verdict& before);
  /// Depends only on the seed and on the calls above. Empty for most probes of a large case, and of
  /// a crash or a hang, which cost a new worker each.
  std::optional<Probe> draw(const Domain& domain, uint64_t seed) const;

 private:
  struct Focus {
    Symptom symptom;
    std::vector<Case> cases;
    size_t founders;  ///< The first cases, which are never replaced.
    bool claimed;
    size_t kept = 0;
  };

  std::vector<Focus> foci_;
};

}  // namespace kernfuzz
