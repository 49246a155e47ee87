// One quick pass over an output, which is all that a passing one needs.
#pragma once

#include <span>

#include "properties/check/output_rule.hpp"

namespace kernfuzz {

struct Survey {
  int64_t elements = 0;  ///< Those that are defined.
  int64_t ill_conditioned = 0;
  /// Each is within its margin and its range. If not, the rule may yet allow it.
  bool all_pass = true;
  double worst_share = 0;  ///< If all pass: the greatest error over its bound.
};

Survey survey_output(const OutputRule& rule, std::span<const float> seen);

}  // namespace kernfuzz
