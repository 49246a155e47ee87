// Where the rows of dense, packed and paged attention lie.
#pragma once

#include <algorithm>

#include "kernels/cpu/kernels.hpp"

namespace kernfuzz::cpu {

inline constexpr int64_t kQueryTile = 64;
inline constexpr int64_t kKeyTile = 128;

/// One batch entry, or one packed segment.
struct Sequence {
  int64_t index;
  int64_t first_query;  ///< A token of the packed tensors; otherwise 0.
  int64_t queries;
  int64_t first_key;
  int64_t stored_keys;
  int64_t keys;  ///< Those in use.
};

/// Consecutive queries of one head. `first` counts within the sequence.
struct QueryTile {
  Sequence sequence;
  int64_t head;
  int64_t first;
  int64_t rows;
};

/// Needs q, k and v to have the right ranks; its methods need all of `check_attention` to hold.
struct Layout {
  explicit Layout(const Attention& attention)
      : a(attention),
        packed(static_cast<bool>(a.cu_seqlens_q)),
        paged(static_cast<bool>(a.page_table)),
        sequences(packed ? a.cu_seqlens_q.width() - 1 : a.q.shape[0]),
        heads(a.q.shape[1]),
        kv_heads(a.k.shape[1]),
        queries(a.q.shape[packed ? 0 : 2]),
        keys(paged ? a.page_table.width() * a.k.shape[2] : a.k.shape[packed ? 0 : 2]),
        head_dim(a.q.width()),
        value_dim(a.v.width()) {}

  Sequence sequence(int64_t index) const {
    Sequence s{.index = index, .queries = queries, .stored_keys = keys};
    if (packed) {
      s.first_query = a.cu_seqlens_q.line().integer(index);
      s.queries = a.cu_seqlens_q.line().integer(index + 1) - s.first_query;
      s.first_key = a.cu_seqlens_k.line().integer(index);
      s.stored_keys = a.cu_seqlens_k.line().integer(index + 1) - s.first_key;
    }
    s.keys = a.seqused_k ? a.seqused_k.line().integer(index) : s.stored_keys;
    return s;
  }

  /// The packed tokens past the last boundary, as a sequence that uses none of its keys.
  Sequence spare_tokens() const {
    const int64_t query = a.cu_seqlens_q.line().integer(sequences);
    const int64_t key = a.cu_seqlens_k.line().integer(sequences);
    return {sequences, query, queries - query, key, keys - key, 0};
  }

  int64_t query_rows() const { return (packed ? 1 : sequences) * heads * queries; }

  int64_t most_keys() const {
    int64_t most = 0;
    for (int64_t i = 0; i < sequences; ++i) most = std::max(most, sequence(i).keys);
    return most;
  }

  /// Visits the tiles of all the query heads that share one KV head.
  template <typename Visit>
  void for_each_tile(const Sequence& s, int64_t kv_head, Visit visit) const {
    const int64_t group = heads / kv_heads;
    for (int64_t member = 0; member < group; ++member) {
      const int64_t head = kv_head * group + member;
      for (int64_t first = 0; first < s.queries; first += kQueryTile) {
        visit(QueryTile{s, head, first, std::min(kQueryTile, s.queries - first)});
      }
    }
  }

  /// A row of q, out or their gradients.
  Line query_row(const Tensor& tensor, const QueryTile& tile, int64_t row) const {
    const Sequence& s = tile.sequence;
    if (packed) return tensor.line(s.first_query + tile.first + row, tile.head);
    return tensor.line(s.index, tile.head, tile.first + row);
  }

  /// A row of k, v or their gradients.
  Line key_row(const Tensor& tensor, const Sequence& s, int64_t kv_head, int64_t key) const {
    if (packed) return tensor.line(s.first_key + key, kv_head);
    if (!paged) return tensor.line(s.index, kv_head, key);
    const int64_t page_size = tensor.shape[2];
    const int64_t page = a.page_table.line(s.index).integer(key / page_size);
    return tensor.line(page, kv_head, key % page_size);
  }

  Line lse_of(const QueryTile& tile) const {
    const Line line = packed ? a.lse.line(tile.head) : a.lse.line(tile.sequence.index, tile.head);
    return line.from(tile.sequence.first_query + tile.first);
  }

  SoftmaxStats stats_of(SoftmaxStats all, const QueryTile& tile) const {
    const int64_t head = (packed ? 0 : tile.sequence.index * heads) + tile.head;
    const int64_t first = head * queries + tile.sequence.first_query + tile.first;
    return {all.max + first, all.sum + first};
  }

  /// [B,H,Lq,Lk], to which masks and biases broadcast.
  Tensor score_shape() const {
    return contiguous(nullptr, DType::fp32, {sequences, heads, queries, keys});
  }

  const Attention& a;
  bool packed;
  bool paged;
  int64_t sequences;
  int64_t heads;
  int64_t kv_heads;
  int64_t queries;  ///< Of each batch entry, or of all the segments together; likewise `keys`.
  int64_t keys;
  int64_t head_dim;
  int64_t value_dim;
};

}  // namespace kernfuzz::cpu
