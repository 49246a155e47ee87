// Dropout of attention's weights, after they have been divided by their sum.
#pragma once

#include "oracles/attention/mask.hpp"
#include "oracles/dropout.hpp"

namespace kernfuzz {

/// [B,H,Lq,Lk], or when packed [H,T,the most keys that a segment has room for].
Shape dropout_mask_shape(const Case& c);

class WeightDropout {
 public:
  /// The mask's elements for keys that their query may not see have no effect.
  WeightDropout(const Case& c, const AttentionMask& mask, const OracleRequest& request,
                Expected& expected);

  double scale() const { return dropout_.scale(); }
  double factor(const Query& query, int64_t key) const {
    return dropout_.factor(mask_.lse_index(query) * keys_ + key);
  }

 private:
  const AttentionMask& mask_;
  Dropout dropout_;
  int64_t keys_;
};

/// Takes out the checks that rest on weights that sum to one.
void drop_sum_rules(Expected& expected);

}  // namespace kernfuzz
