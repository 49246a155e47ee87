// The shapes of an attention case. Dense tensors are [B,H,L,D], and packed ones [T,H,D]. Paged
// K and V are [pages,H,page size,D].
#pragma once

#include <vector>

#include "core/cases/axes.hpp"
#include "core/cases/case.hpp"

namespace kernfuzz {

struct AttentionShape {
  bool packed;        ///< The queries are; so are the keys, unless they are paged.
  int64_t sequences;  ///< Batch entries, or segments.
  int64_t heads;
  int64_t kv_heads;
  int64_t queries;  ///< Per batch entry, or all packed tokens.
  int64_t keys;     ///< The same; when paged, those of the longest sequence.
  int64_t head_dim;
  int64_t value_dim;
  int64_t page_size = 0;  ///< 0 unless paged.
};

inline bool is_packed(const Case& c) { return !c.params.cu_seqlens_q.empty(); }
inline bool is_paged(const Case& c) { return !c.params.page_table.empty(); }
/// Packed queries over pages.
inline bool is_paged_prefill(const Case& c) { return is_packed(c) && is_paged(c); }
/// Whether its sequences have lengths of their own.
inline bool is_ragged(const Case& c) { return is_packed(c) || is_paged(c); }
inline bool has_packed_keys(const Case& c) { return !c.params.cu_seqlens_k.empty(); }

AttentionShape attention_shape(const Case& c);
/// `params.scale`, or its default, as the FP32 number that a kernel is given.
float scale_of(const Case& c);

/// The keys that a sequence has room for, in use or not.
int64_t stored_keys(const Case& c, const AttentionShape& s, int64_t sequence);
/// What a mask or a bias broadcasts to: [B,H,Lq,Lk]. If the case is ragged, Lq and Lk are those of
/// the longest sequence, and each sequence has the top left corner of its matrix.
Shape score_shape(const Case& c);
Shape attention_out_shape(const Case& c);
/// [B,H,Lq], or [H,T] when packed.
Shape lse_shape(const Case& c);

/// How many vectors of a head's size `q`, `k` or `v` holds.
inline int64_t head_rows(const Tensor& tensor) {
  return element_count(std::span(tensor.shape).first(tensor.shape.size() - 1));
}

}  // namespace kernfuzz
