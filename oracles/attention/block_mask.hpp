// Which keys a block of queries may see.
#pragma once

#include <span>
#include <vector>

#include "oracles/attention/mask.hpp"
#include "oracles/attention/matrix.hpp"

namespace kernfuzz {

class BlockMask {
 public:
  explicit BlockMask(const Case& c, const AttentionMask& mask)
      : mask_(mask), tensors_{c.find("bias"), c.find("mask"), c.find("key_mask")} {}

  void load(std::span<const Query> queries);

  /// The keys that some query sees, widened to whole vectors. There may be none.
  int64_t first() const { return first_; }
  int64_t columns() const { return columns_; }
  /// The biases of those keys; -inf where the query may not see one.
  const float* operator[](int64_t row) const { return biases_[row] + (first_ - stored_first_); }

 private:
  const AttentionMask& mask_;
  std::array<const Tensor*, 3> tensors_;
  Matrix<float> biases_;
  int64_t stored_first_ = 0;
  int64_t first_ = 0;
  int64_t columns_ = 0;
};

/// The least and greatest of each column of V, over the keys of one query after another. A query
/// that sees all that the last one saw, as under a causal mask, pays only for its new keys.
class ValueRange {
 public:
  /// `rows` are those of the sequence's keys in `v`. Both must outlive the queries.
  void start(const Tensor& v, std::span<const int64_t> rows);
  void update(const float* biases, int64_t first, int64_t columns);

  const float* least() const { return least_.data(); }
  const float* most() const { return most_.data(); }

 private:
  void forget();

  const Tensor* v_ = nullptr;
  std::span<const int64_t> rows_;
  std::vector<uint8_t> counted_;  ///< For each key.
  int64_t count_ = 0;
  KeyRange extent_{};  ///< No key outside it is counted.
  std::vector<float> least_;
  std::vector<float> most_;
};

}  // namespace kernfuzz
