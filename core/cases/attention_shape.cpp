#include "core/cases/attention_shape.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/base/error.hpp"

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

int64_t stored_keys(const Case& c, const AttentionShape& s, int64_t sequence) {
  const Indices& boundaries = c.params.cu_seqlens_k;
  if (c.paged()) return s.page_size * std::ssize(c.params.page_table[0]);
  return s.packed ? boundaries[sequence + 1] - boundaries[sequence] : s.keys;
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
  if (scores * static_cast<double>(s.head_dim + s.value_dim) > kMaxScoreTerms) {
    reject("tensors", "the shapes are too large: scores x (D + Dv) must not exceed 2^44");
  }
}

int64_t kept_below(const Indices& kept, int64_t limit) {
  return std::ranges::lower_bound(kept, limit) - kept.begin();
}

void adjust_batch(Case& c, const Indices& kept) {
  if (c.params.seqused_k.empty()) return;
  Indices used;
  for (const int64_t sequence : kept) used.push_back(c.params.seqused_k[sequence]);
  c.params.seqused_k = used;
  if (!c.paged()) return;
  std::vector<Indices> table;
  for (const int64_t sequence : kept) table.push_back(c.params.page_table[sequence]);
  c.params.page_table = table;
}

// A sequence that loses a page reads another in its place.
void adjust_pages(Case& c, const Indices& kept) {
  for (Indices& row : c.params.page_table) {
    for (int64_t& page : row) page = std::min(kept_below(kept, page), std::ssize(kept) - 1);
  }
}

void adjust_page_size(Case& c, const Indices& kept) {
  const int64_t capacity = std::ssize(kept) * std::ssize(c.params.page_table[0]);
  for (int64_t& used : c.params.seqused_k) used = std::min(used, capacity);
}

void adjust_queries(Case& c, const Indices& kept) {
  for (int64_t& boundary : c.params.cu_seqlens_q) boundary = kept_below(kept, boundary);
}

void adjust_keys(Case& c, const Indices& kept) {
  Params& p = c.params;
  for (size_t i = 0; i < p.seqused_k.size(); ++i) {
    const int64_t first = c.packed() ? p.cu_seqlens_k[i] : 0;
    p.seqused_k[i] = kept_below(kept, first + p.seqused_k[i]) - kept_below(kept, first);
  }
  for (int64_t& boundary : p.cu_seqlens_k) boundary = kept_below(kept, boundary);
  for (Indices& row : p.page_table) {
    const int64_t page_size = c.at("k").shape[2];
    row.resize(
        std::clamp<int64_t>((std::ssize(kept) + page_size - 1) / page_size, 1, std::ssize(row)));
  }
}

// Keeps whole segments, and the spare tokens after them.
void keep_segments(Case& c, Indices& boundaries, std::initializer_list<const char*> tensors,
                   const Indices& kept) {
  Indices tokens;
  Indices result{0};
  for (const int64_t segment : kept) {
    for (int64_t t = boundaries[segment]; t < boundaries[segment + 1]; ++t) tokens.push_back(t);
    result.push_back(std::ssize(tokens));
  }
  for (int64_t t = boundaries.back(); t < c.at(*tensors.begin()).shape[0]; ++t) tokens.push_back(t);
  for (const char* name : tensors) {
    if (c.has(name)) c.at(name) = take(c.at(name), 0, tokens);
  }
  boundaries = result;
}

void adjust_segments(Case& c, const Indices& kept) {
  keep_segments(c, c.params.cu_seqlens_q, {"q", "grad_out"}, kept);
  keep_segments(c, c.params.cu_seqlens_k, {"k", "v"}, kept);
  adjust_batch(c, kept);
}

}  // namespace

AttentionShape attention_shape(const Case& c) {
  const Shape& q = c.at("q").shape;
  const Shape& k = c.at("k").shape;
  const size_t tokens = c.packed() ? 0 : 2;
  return {.packed = c.packed(),
          .sequences = c.packed() ? std::ssize(c.params.cu_seqlens_q) - 1 : q[0],
          .heads = q[1],
          .kv_heads = k[1],
          .queries = q[tokens],
          .keys = c.paged() ? std::ranges::max(c.params.seqused_k) : k[tokens],
          .head_dim = q.back(),
          .value_dim = c.at("v").shape.back(),
          .page_size = c.paged() ? k[2] : 0};
}

float scale_of(const Case& c) {
  const auto head_dim = static_cast<double>(c.at("q").shape.back());
  return c.params.scale.value_or(static_cast<float>(1 / std::sqrt(head_dim)));
}

void check_attention_shapes(const Case& c) {
  if (c.params.cu_seqlens_q.empty() != c.params.cu_seqlens_k.empty()) {
    reject("params", "cu_seqlens_q and cu_seqlens_k must be given together");
  }
  if (c.paged() && (c.packed() || c.params.seqused_k.empty())) {
    reject("params.page_table", "needs seqused_k, and does not go with cu_seqlens");
  }
  for (const char* name : {"key_mask", "mask", "bias"}) {
    if (c.has(name) && (c.packed() || c.paged())) {
      reject(fmt::format("tensors.{}", name), "packed and paged attention do not take it");
    }
  }
  for (const char* name : {"q", "k", "v"}) {
    if (c.at(name).shape.size() != (c.packed() ? 3 : 4)) {
      reject(fmt::format("tensors.{}", name),
             "shape is {}, but must be [B,H,L,D], or [T,H,D] with cu_seqlens", c.at(name).shape);
    }
  }
  const AttentionShape s = attention_shape(c);
  if (std::min({s.heads, s.kv_heads, s.head_dim, s.value_dim}) == 0) {
    reject("tensors", "the shapes need at least one head, of at least one element");
  }
  if (s.heads % s.kv_heads != 0) {
    reject("tensors.k", "its {} heads do not divide the {} of q", s.kv_heads, s.heads);
  }
  Shape kv = s.packed ? Shape{s.keys, s.kv_heads, s.head_dim}
                      : Shape{s.sequences, s.kv_heads, s.keys, s.head_dim};
  if (c.paged()) kv = {c.at("k").shape[0], s.kv_heads, s.page_size, s.head_dim};
  expect_shape(c, "k", kv, "it shares its batch and head size with q");
  kv.back() = s.value_dim;
  expect_shape(c, "v", kv, "it shares all but its last size with k");
  if (s.packed) check_packing(c, s);
  if (c.paged()) check_pages(c, s);
  expect_shape(c, "key_mask", {s.sequences, s.keys}, "[B,Lk]");
  for (const char* name : {"mask", "bias"}) {
    expect_broadcast(c, name, {s.sequences, s.heads, s.queries, s.keys});
  }
  for (const char* name : {"alibi_slopes", "sinks"}) expect_shape(c, name, {s.heads}, "[H]");
  check_params(c, s);
  check_work(c, s);
}

Shape attention_out_shape(const Case& c) {
  Shape shape = c.at("q").shape;
  shape.back() = c.at("v").shape.back();
  return shape;
}

Shape lse_shape(const Case& c) {
  Shape shape = c.at("q").shape;
  shape.pop_back();
  if (c.packed()) std::ranges::reverse(shape);
  return shape;
}

std::vector<Axis> attention_axes(const Case& c) {
  const AttentionShape s = attention_shape(c);
  const size_t rank = s.packed ? 3 : 4;
  const size_t tokens = s.packed ? 0 : 2;
  const int64_t group = s.heads / s.kv_heads;

  Axis sequences{"segments", s.sequences, {}, adjust_segments};
  if (!s.packed) {
    sequences = {"batch", s.sequences, {}, adjust_batch};
    add_uses(sequences, c, {"q", "grad_out", "mask", "bias"}, 0, rank);
    if (!c.paged()) add_uses(sequences, c, {"k", "v"}, 0, rank);
    add_uses(sequences, c, {"key_mask"}, 0, 2);
  }
  Axis kv_heads{"kv_heads", s.kv_heads};
  add_uses(kv_heads, c, {"k", "v"}, 1, rank);
  add_uses(kv_heads, c, {"q", "grad_out", "mask", "bias"}, 1, rank, 1, group);
  add_uses(kv_heads, c, {"alibi_slopes", "sinks"}, 0, 1, 1, group);
  Axis head_group{"head_group", group};
  add_uses(head_group, c, {"q", "grad_out", "mask", "bias"}, 1, rank, s.kv_heads);
  add_uses(head_group, c, {"alibi_slopes", "sinks"}, 0, 1, s.kv_heads);
  Axis queries{"queries", s.queries, {}, adjust_queries};
  add_uses(queries, c, {"q", "grad_out", "mask", "bias"}, tokens, rank);
  Axis keys{"keys", s.keys, {}, adjust_keys};
  if (!c.paged()) add_uses(keys, c, {"k", "v"}, tokens, rank);
  add_uses(keys, c, {"key_mask", "mask", "bias"}, 3, 4);
  Axis head_dim{"head_dim", s.head_dim};
  add_uses(head_dim, c, {"q", "k"}, rank - 1, rank);
  Axis value_dim{"value_dim", s.value_dim};
  add_uses(value_dim, c, {"v", "grad_out"}, rank - 1, rank);
  if (!c.paged()) return {sequences, kv_heads, head_group, queries, keys, head_dim, value_dim};
  Axis pages{"pages", c.at("k").shape[0], {}, adjust_pages};
  add_uses(pages, c, {"k", "v"}, 0, rank);
  Axis page_size{"page_size", s.page_size, {}, adjust_page_size};
  add_uses(page_size, c, {"k", "v"}, 2, rank);
  return {sequences, kv_heads, head_group, queries, keys, head_dim, value_dim, pages, page_size};
}

}  // namespace kernfuzz
