#pragma once

#include <cstdint>
#include <vector>

#include "fuzz/campaign/shard.hpp"
#include "properties/generate/generators.hpp"

namespace kernfuzz {

/// Keeps compilation from taking over the run of a target that compiles for new shapes, as Triton
/// kernels do. While such a target is over its budget, cases are earlier ones with new values. Any
/// other target gets the seed's own sequence.
class CompileBudget {
 public:
  /// The `length` cases from the shard's case `first` on.
  std::vector<CaseId> plan_round(const Shard& shard, int64_t first, int64_t length);
  /// The cases of the last plan needed this many specialisations that no earlier call had.
  void charge(int64_t specialisations);

 private:
  std::vector<int64_t> numbers_;  ///< Of the cases that were new.
  int64_t charged_ = 0;
  // Over recent rounds, each counting half as much as the next.
  double recent_charges_ = 0;
  double recent_new_cases_ = 0;
};

}  // namespace kernfuzz
