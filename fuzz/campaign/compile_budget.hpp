#pragma once

#include <cstdint>
#include <vector>

#include "fuzz/campaign/shard.hpp"
#include "properties/generate/generators.hpp"

namespace kernfuzz {

/// Keeps compilation from taking over the run of a target that compiles for new shapes, as Triton
/// kernels do. While such a target is over its budget, cases are earlier ones with new values, and
/// with new sizes as far as those have proved to need no compiling. Any other target gets the
/// seed's own sequence.
class CompileBudget {
 public:
  /// The `length` cases from the shard's case `first` on.
  std::vector<CaseId> plan_round(const Shard& shard, int64_t first, int64_t length);
  /// The cases of the last plan needed this many specialisations that no earlier call had.
  void charge(int64_t specialisations);

 private:
  CaseId new_case(int64_t number);
  CaseId repeated_case(int64_t number) const;

  std::vector<CaseId> repeatable_;
  int64_t charged_ = 0;
  int64_t new_since_charged_ = 0;
  // Over recent rounds, each counting half as much as the next.
  double recent_charges_ = 0;
  double recent_new_cases_ = 0;

  // A probe is a round with no new case, so whatever it compiles is due to resizing.
  Resize resize_ = Resize::all_axes;
  int64_t proved_free_ = 0;  ///< How many resized cases the last probe had, if it compiled little.
  int64_t probed_ = 0;       ///< How many the last plan had, if it was a probe.
};

}  // namespace kernfuzz
