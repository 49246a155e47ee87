// `softmax_weights`, in vectors.
#pragma once

#include <algorithm>

#include "core/base/pack.hpp"
#include "oracles/rounding.hpp"

namespace kernfuzz {

/// One row, of a whole number of packs. A masked entry has a score of -inf, and gets a weight and
/// an error of 0; every other weight has an error above 0.
struct WeightRow {
  double* scores;
  double* e_scores;
  double* w;
  double* e_w;
  int64_t count;
};

struct RowLse {
  double value;
  double error;
  double log_sum;      ///< `value` less the greatest score.
  bool no_digit_left;  ///< The weights' errors are `kUnbounded`.
};

/// `top` is the greatest of the scores, and is finite.
template <typename P>
KERNFUZZ_INLINE RowLse pack_weights(const WeightRow row, double top, double shift, double e_sum) {
  P sums;
  for (int64_t j = 0; j < row.count; j += P::kLanes) {
    const P w = exp(P::load(row.scores + j) - top);
    w.store(row.w + j);
    sums += w;
  }
  const double sum = sums.sum();
  const double log_sum = std::log(sum);
  const double lse = shift + top + log_sum;

  const double inverse = 1 / sum;
  P sum_low;
  P sum_high;
  P worst;
  for (int64_t j = 0; j < row.count; j += P::kLanes) {
    const P s = P::load(row.scores + j);
    const P w = P::load(row.w + j) * inverse;
    const P e = P::where(s > -INFINITY, P::load(row.e_scores + j) +
                                            4 * kUnit * (abs(shift + s) + (std::abs(lse) + 2)));
    P low = 1 - e;
    P high = w * (1 + e + e * e);
    if (const auto large = !(e < 0x1p-8); any(large)) {
      low = P::where(large, exp(-e), low);
      high = P::where(large, exp(s - top - log_sum + e), high);
    }
    w.store(row.w + j);
    e.store(row.e_scores + j);
    high.store(row.e_w + j);
    sum_low += w * low;
    sum_high += high;
    worst = max(worst, e);
  }
  const double least = sum_low.sum();
  const double e_lse = std::min(worst.greatest(), std::log(std::max(sum_high.sum(), 1 / least))) +
                       e_sum + 4 * kUnit * (std::abs(lse) + 2);

  const double widen = (1 + e_sum) / std::max(least, 1e-300);
  typename P::Mask lost{};
  for (int64_t j = 0; j < row.count; j += P::kLanes) {
    const P e_w = P::where(P::load(row.scores + j) > -INFINITY,
                           P::load(row.e_w + j) * widen - P::load(row.w + j) + kFlush);
    e_w.store(row.e_w + j);
    lost = lost | !(e_w <= 1);
  }
  const bool no_digit_left = any(lost);
  for (int64_t j = 0; no_digit_left && j < row.count; j += P::kLanes)
    P::where(P::load(row.scores + j) > -INFINITY, kUnbounded).store(row.e_w + j);
  return {lse, e_lse, log_sum, no_digit_left};
}

}  // namespace kernfuzz
