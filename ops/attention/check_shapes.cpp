// What makes an attention case well formed.
#include <fmt/ranges.h>
#include <algorithm>
#include "core/base/error.hpp"
#include "core/cases/schema.hpp"
#include "ops/attention/cache.hpp"
#include "ops/attention/hooks.hpp"
#include "ops/attention/rotation.hpp"
#include "ops/attention/sparse.hpp"
#include "ops/shared/dropout.hpp"
#include "ops/shared/quantize.hpp"
#include "oracles/attention/dropout.hpp"

namespace kernfuzz {
namespace {

void check_boundaries(std::string_view name, const Indices& boundaries, int64_t tokens) {
  const std::string place = fmt::format("params.{}", name);
  if (boundaries.size() < 2) reject(place, "needs at least two entries, such as [0, {}]", tokens);
  if (boundaries[0] != 0) reject(place, "starts at {}, but must start at 0", boundaries[0]);
  for (size_t i = 1; i < boundaries.size(); ++i) {
    if (boundaries[i] < boundaries[i - 1]) {
      reject(fmt::format("{}[{}]", place, i), "decreases from {} to {}; it holds running totals",
             boundaries[i - 1], boundaries[i]);
    }
  }
  if (boundaries.back() > tokens) {
    reject(place, "ends at {}, past the {} tokens that there are", boundaries.back(), tokens);
  }
}

void check_packing(const Case& c, const AttentionShape& s) {
  const Params& p = c.params;
  check_boundaries("cu_seqlens_q", p.cu_seqlens_q, s.queries);
  if (is_paged(c)) return;
  check_boundaries("cu_seqlens_k", p.cu_seqlens_k, s.keys);
  if (p.cu_seqlens_k.size() != p.cu_seqlens_q.size()) {
    reject("params.cu_seqlens_k", "has {} entries, and cu_seqlens_q has {}", p.cu_seqlens_k.size(),
           p.cu_seqlens_q.size());
  }
}

void check_pages(const Case& c, const AttentionShape& s) {
  const auto& table = c.params.page_table;
  if (std::ssize(table) != s.sequences) {
    reject("params.page_table", "has {} rows for {} sequences", table.size(), s.sequences);
  }
  if (s.page_size == 0) reject("tensors.k", "its pages are empty");
  const int64_t pages = c.at("k").shape[0];
  for (size_t i = 0; i < table.size(); ++i) {
    for (const int64_t page : table[i]) {
      if (page < 0 || page >= pages) {
        reject(fmt::format("params.page_table[{}]", i), "there is no page {}; k has {}", page,
               pages);
      }
    }
  }
}

void check_params(const Case& c, const AttentionShape& s) {
  const Params& p = c.params;
  if (std::min(p.window.left, p.window.right) < -1) {
    reject("params.window", "a side is a count of keys, or -1 for no limit");
  }
  if (p.softcap < 0) reject("params.softcap", "is negative; 0 switches it off");
  if (p.seqused_k.empty()) return;
  if (std::ssize(p.seqused_k) != s.sequences) {
    reject("params.seqused_k", "has {} entries for {} sequences", p.seqused_k.size(), s.sequences);
  }
  for (int64_t i = 0; i < s.sequences; ++i) {
    if (p.seqused_k[i] < 0 || p.seqused_k[i] > stored_keys(c, s, i)) {
      reject(fmt::format("params.seqused_k[{}]", i), "is {}, and the sequence has {} keys",
             p.seqused_k[i], stored_keys(c, s, i));
    }
  }
}

void check_work(const Case& c, const AttentionShape& s) {
  const Indices& boundaries = c.params.cu_seqlens_q;
  double scores = 0;
  for (int64_t i = 0; i < (s.packed ? s.sequences : 1); ++i) {
    const int64_t queries = s.packed ? boundaries[i + 1] - boundaries[i] : s.sequences * s.queries;
    scores += static_cast<double>(queries * s.heads) * static_cast<double>(stored_keys(c, s, i));
  }
  if (scores * static_cast<double>(s.head_dim + s.value_dim) > 2 * kMaxWork) {
    reject("tensors", "the shapes are too large: scores x (D + Dv) must not exceed 2^44");
  }
}

void check_weight_dropout(const Case& c) {
  constexpr int64_t kMostMaskElements = int64_t{1} << 26;
  check_dropout(c);
  if (!has_dropout(c)) return;
  if (is_paged(c) || has_codes(c))
    reject("params.dropout_p", "attention over pages or quantised tensors takes no dropout");
  const Shape shape = dropout_mask_shape(c);
  if (element_count(shape) > kMostMaskElements) {
    reject("params.dropout_p", "its mask would be {}, and holds at most {} elements",
           shape_text(shape), kMostMaskElements);
  }
}

}  // namespace

void check_attention_shapes(const Case& c) {
  if (!is_paged(c) && is_packed(c) != has_packed_keys(c)) {
    reject(
        "params",
        "cu_seqlens_q and cu_seqlens_k must be given together, unless the keys have a page_table");
  }
  if (is_paged(c) && (has_packed_keys(c) || c.params.seqused_k.empty())) {
    reject("params.page_table", "needs seqused_k, and does not go with cu_seqlens_k");
  }
  if (c.has("key_mask") && is_ragged(c))
    reject("tensors.key_mask", "packed and paged attention do not take it; give it as mask");
  for (const char* name : {"q", "k", "v"}) {
    const bool is_pool = is_paged(c) && name != std::string_view("q");
    if (c.at(name).shape.size() != (is_packed(c) && !is_pool ? 3 : 4)) {
      reject(fmt::format("tensors.{}", name), "shape is {}, but must be {}", c.at(name).shape,
             is_pool ? "[pages,H,page size,D]" : "[B,H,L,D], or [T,H,D] with cu_seqlens");
    }
  }
  const AttentionShape s = attention_shape(c);
  if (std::min(s.heads, s.kv_heads) == 0) reject("tensors", "the shapes need at least one head");
  if ((s.head_dim == 0) != (s.value_dim == 0))
    reject("tensors", "a head size of 0 must be that of q, k and v alike");
  if (s.head_dim == 0 && !can_have_empty_heads(c))
    reject("tensors", "a head size of 0 does not go with pages, codes, a rotation or dropout");
  if (s.heads % s.kv_heads != 0) {
    reject("tensors.k", "its {} heads do not divide the {} of q", s.kv_heads, s.heads);
  }
  Shape kv = s.packed ? Shape{s.keys, s.kv_heads, s.head_dim}
                      : Shape{s.sequences, s.kv_heads, s.keys, s.head_dim};
  if (is_paged(c)) kv = {c.at("k").shape[0], s.kv_heads, s.page_size, s.head_dim};
  expect_shape(c, "k", kv, "it shares its batch and head size with q");
  kv.back() = s.value_dim;
  expect_shape(c, "v", kv, "it shares all but its last size with k");
  if (s.packed) check_packing(c, s);
  if (is_paged(c)) check_pages(c, s);
  expect_shape(c, "key_mask", {s.sequences, s.keys}, "[B,Lk]");
  for (const char* name : {"alibi_slopes", "sinks"}) expect_shape(c, name, {s.heads}, "[H]");
  check_params(c, s);
  check_sparse_masks(c, s);
  check_cache(c, s);
  for (const char* name : {"mask", "bias"}) {
    if (c.has(name)) expect_broadcast(c, name, score_shape(c));
  }
  check_attention_rotation(c);
  check_given_scale(c);
  check_work(c, s);
  check_weight_dropout(c);
}

bool can_have_empty_heads(const Case& c) {
  return !is_paged(c) && !has_codes(c) && !is_quantized(c) && !c.has("cos") && !has_dropout(c) &&
         !c.params.shared_kv;
}

}  // namespace kernfuzz
