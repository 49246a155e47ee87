#pragma once

#include <algorithm>

#include "oracles/rounding.hpp"

namespace kernfuzz {

/// How x + residual may be rounded before it is normalised. A fused kernel stores the sum as the
/// next residual, and may normalise what it stored; an unfused one has the sum in the case's dtype.
struct SumRounding {
  double unit;
  double floor;
  double limit;
};

inline SumRounding residual_sum_rounding(const Case& c, const Precision& precision) {
  const DType stored = c.has("residual") ? c.at("residual").dtype : c.dtype;
  const double limit = std::min<double>(largest(c.dtype), largest(stored));
  if (precision.exact_residual_sum) return {kUnit, underflow(DType::fp32), limit};
  return {std::max(unit_roundoff(c.dtype), unit_roundoff(stored)),
          std::max(underflow(c.dtype), underflow(stored)), limit};
}

}  // namespace kernfuzz
