// The steps of attention that a kernel may declare to be coarser than usual. Only the plain oracle
// knows them, so that they cost the tuned one nothing.
#pragma once

#include <algorithm>

#include "oracles/rounding.hpp"

namespace kernfuzz {

inline constexpr const char* kExtremeSum = "a partial sum may not fit its FP16 accumulator";
inline constexpr const char* kExtremeStoredScore = "q.k or a score may not fit its dtype";

struct NarrowSteps {
  NarrowSteps(DType dtype, const Precision& precision)
      : scaled_k(precision.narrow_scaled_k && dtype != DType::fp32),
        scores(precision.narrow_scores && dtype != DType::fp32),
        products(precision.narrow_products && dtype != DType::fp32),
        accumulator(precision.narrow_accumulator && dtype == DType::fp16),
        e_exp(-std::log1p(-precision.exp_error)),
        unit(unit_roundoff(dtype)),
        floor(underflow(dtype)),
        limit(largest(dtype)) {}

  bool any() const { return scaled_k || scores || products || accumulator || e_exp > 0; }

  /// The error of a value once it is stored in the dtype, if it had the error `e` before.
  double stored(double value, double e) const { return e + unit * (std::abs(value) + e) + floor; }

  /// How often a sum of products is rounded to FP16. A tensor core takes 8 terms or more at a time,
  /// and a kernel may scale the sum once more.
  double roundings(int64_t terms) const {
    return accumulator ? std::ceil(static_cast<double>(terms) / 8) + 1 : 0;
  }
  /// What that adds to the sum's relative error.
  double e_accumulated(int64_t terms) const {
    return accumulator ? std::min(std::expm1(roundings(terms) * unit), kUnbounded) : 0;
  }

  bool scaled_k;     ///< K times the scale is stored in the dtype.
  bool scores;       ///< So is a score, after each step.
  bool products;     ///< So are dw, dS before it is scaled, and each head's grad_k and grad_v.
  bool accumulator;  ///< Matrix products add up in FP16.
  double e_exp;      ///< The error of an exponential, as one of its argument.
  double unit;
  double floor;
  double limit;
};

}  // namespace kernfuzz
