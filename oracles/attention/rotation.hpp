// RoPE before the scores. Key j has position j, and a query that of its own key. At position p,
// pair i turns by the angle in row p of `cos` and `sin`, or by p / rope_scale x rope_theta^(-i /
// pairs).
#pragma once

#include <vector>
#include "oracles/attention/mask.hpp"
#include "oracles/rounding.hpp"

namespace kernfuzz {

inline bool is_rotated(const Case& c) { return c.has("cos") || c.params.rope_theta != 0; }

/// A row of Q or K after its rotation.
struct RotatedRow {
  std::vector<double> value;
  std::vector<double> error;
  std::vector<float> reach;  ///< No magnitude that a kernel may have there is greater.
};

class Rotation {
 public:
  /// The case and its mask must outlive it.
  Rotation(const Case& c, const AttentionMask& mask, const Precision& precision,
           Expected& expected);

  /// Each lasts until the next call for another query, or another sequence or head of keys. The
  /// query must see a key, or the tables may have no row for it.
  const RotatedRow& query(const Query& query);
  const RotatedRow& key(const Query& query, int64_t key);
  /// No row grows by more than this factor.
  double gain() const { return gain_; }

 private:
  struct Turn {
    double cos;
    double sin;
    double error;  ///< Of each.
  };

  Turn turn(int64_t position, int64_t pair) const;
  void rotate(const float* row, int64_t position, RotatedRow& result);

  const Case& case_;
  const AttentionMask& mask_;
  Expected& expected_;
  const Tensor* cos_ = case_.find("cos");
  const Tensor* sin_ = case_.find("sin");
  const int64_t width_ = mask_.shape().head_dim;
  const int64_t pairs_ = cos_ != nullptr ? cos_->shape[1] : width_ / 2;
  DType products_;  ///< What the tables, and their products with a row, are rounded to.
  double gain_ = 1;

  RotatedRow query_;
  std::pair<int64_t, int64_t> keys_of_{-1, -1};  ///< A sequence and a KV head.
  std::vector<RotatedRow> keys_;                 ///< Empty until a query sees it.
};

}  // namespace kernfuzz
