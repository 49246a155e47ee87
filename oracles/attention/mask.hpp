// Which keys each query of an attention case may see.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/cases/case.hpp"
#include "core/cases/rows.hpp"
#include "oracles/attention/shape.hpp"

namespace kernfuzz {

/// The second choice of `Params::diagonal`.
inline constexpr int64_t kBottomRight = 1;

/// Whether the last query's own key is the last key, and not the first query's the first.
inline bool is_bottom_right(const Params& p) {
  return p.causal == Causal::none ? p.diagonal == kBottomRight : p.causal == Causal::bottom_right;
}

/// The chunk that holds a position, which may be negative. Without chunks, every key.
inline KeyRange chunk_around(int64_t position, int64_t chunk) {
  if (chunk <= 0) return {0, INT64_MAX};
  const int64_t first = position - (position % chunk + chunk) % chunk;
  return {first, first + chunk};
}

/// One batch entry, or one packed segment.
struct Sequence {
  int64_t index;
  int64_t first_query;  ///< A token of the packed tensors; 0 when dense.
  int64_t queries;
  int64_t first_key;  ///< Likewise; when paged, the slot after its left padding.
  int64_t keys;       ///< Those in use: up to `seqused_k`, if given.
};

/// One row of scores. `index` counts within the sequence.
struct Query {
  Sequence sequence;
  int64_t head;
  int64_t index;
};

/// A view of a valid case, which must outlive it.
class AttentionMask {
 public:
  explicit AttentionMask(const Case& c);

  const AttentionShape& shape() const { return shape_; }
  const std::vector<Sequence>& sequences() const { return sequences_; }

  /// The key at the query's own position, under the case's alignment.
  int64_t diagonal(const Query& query) const;
  /// What `causal`, `window` and `chunk` leave.
  KeyRange band(const Query& query) const;
  /// Whether the masks and `bias` leave this key. A bias of -inf masks.
  bool unmasked(const Query& query, int64_t key) const {
    return key_mask_.value(query, key, 1) != 0 && mask_.value(query, key, 1) != 0 &&
           bias(query, key) != -INFINITY && (!has_blocks() || is_in_live_block(query, key));
  }
  bool has_blocks() const { return blocks_.tensor != nullptr; }
  /// For a case that has a `block_mask`.
  bool is_in_live_block(const Query& query, int64_t key) const {
    return blocks_.tensor->values[block_entry(query, key)] != 0;
  }
  /// Whether the band is all that masks.
  bool is_band_only() const {
    return key_mask_.tensor == nullptr && mask_.tensor == nullptr && bias_.tensor == nullptr &&
           !has_blocks();
  }
  /// Whether `unmasked` is the same for all the queries of one sequence and head.
  bool is_same_for_queries() const {
    return (mask_.tensor == nullptr || mask_.strides[2] == 0) &&
           (bias_.tensor == nullptr || bias_.strides[2] == 0) && !has_blocks();
  }
  /// The first key that the query may see; -1 for an empty row.
  int64_t first_key(const Query& query) const;
  float bias(const Query& query, int64_t key) const { return bias_.value(query, key, 0); }
  /// The flat index in one of the masks, or in `bias`, that covers this score.
  int64_t entry(std::string_view tensor, const Query& query, int64_t key) const;

  /// Rows of q and out, and of k and v, when all but the last dimension are flattened.
  int64_t query_row(const Query& query) const;
  int64_t key_row(const Sequence& sequence, int64_t kv_head, int64_t key) const;
  int64_t kv_head(const Query& query) const {
    return query.head / (shape_.heads / shape_.kv_heads);
  }
  int64_t lse_index(const Query& query) const;

  template <typename Visit>
  void for_each_query(Visit visit) const {
    for (const Sequence& sequence : sequences_) {
      for (int64_t head = 0; head < shape_.heads; ++head) {
        for (int64_t i = 0; i < sequence.queries; ++i) visit(Query{sequence, head, i});
      }
    }
  }

 private:
  struct Broadcast {
    const Tensor* tensor = nullptr;
    Shape strides;

    int64_t entry(const Query& q, int64_t key) const {
      return q.sequence.index * strides[0] + q.head * strides[1] + q.index * strides[2] +
             key * strides[3];
    }
    float value(const Query& q, int64_t key, float absent) const {
      return tensor == nullptr ? absent : tensor->values[entry(q, key)];
    }
  };

  int64_t block_entry(const Query& query, int64_t key) const {
    return blocks_.entry({query.sequence, query.head, query.index / block_rows_},
                         key / block_columns_);
  }

  AttentionShape shape_;
  Causal causal_;
  Window window_;
  const std::vector<Indices>* page_table_;
  std::vector<Sequence> sequences_;
  Broadcast key_mask_;
  Broadcast mask_;
  Broadcast bias_;
  bool bottom_right_ = false;
  int64_t chunk_ = 0;
  Broadcast blocks_;
  int64_t block_rows_ = 0;
  int64_t block_columns_ = 0;
};

/// The queries of a case that have no key. Spare tokens are not queries.
std::vector<Query> empty_rows(const AttentionMask& mask);

}  // namespace kernfuzz
