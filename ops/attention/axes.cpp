// The axes of an attention case, and how its boundaries and pages follow a cut along one.
#include <algorithm>
#include "ops/attention/cache.hpp"
#include "ops/attention/hooks.hpp"
#include "ops/attention/ragged_masks.hpp"
#include "ops/attention/rotation.hpp"
#include "ops/attention/sparse.hpp"

namespace kernfuzz {
namespace {

int64_t kept_below(const Indices& kept, int64_t limit) {
  return std::ranges::lower_bound(kept, limit) - kept.begin();
}

void keep_lists(Case& c, const Indices& kept) {
  if (c.params.seqused_k.empty()) return;
  Indices used;
  for (const int64_t sequence : kept) used.push_back(c.params.seqused_k[sequence]);
  c.params.seqused_k = used;
  if (!is_paged(c)) return;
  std::vector<Indices> table;
  for (const int64_t sequence : kept) table.push_back(c.params.page_table[sequence]);
  c.params.page_table = table;
  if (c.params.leftpad_k.empty()) return;
  Indices padding;
  for (const int64_t sequence : kept) padding.push_back(c.params.leftpad_k[sequence]);
  c.params.leftpad_k = padding;
}

void adjust_batch(Case& c, const Indices& kept) {
  keep_lists(c, kept);
  fit_to_lengths(c);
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
  for (int64_t& padding : c.params.leftpad_k) padding = std::min(padding, capacity);
  fit_to_lengths(c);
}

void adjust_queries(Case& c, const Indices& kept) {
  resample_blocks(c, 2, kept);
  follow_packed_cut(c, 2, c.params.cu_seqlens_q, kept);
  for (int64_t& boundary : c.params.cu_seqlens_q) boundary = kept_below(kept, boundary);
  fit_to_lengths(c);
}

void adjust_keys(Case& c, const Indices& kept) {
  resample_blocks(c, 3, kept);
  Params& p = c.params;
  follow_packed_cut(c, 3, p.cu_seqlens_k, kept);
  for (size_t i = 0; i < p.seqused_k.size(); ++i) {
    const int64_t first = has_packed_keys(c) ? p.cu_seqlens_k[i] : 0;
    p.seqused_k[i] = kept_below(kept, first + p.seqused_k[i]) - kept_below(kept, first);
  }
  for (int64_t& boundary : p.cu_seqlens_k) boundary = kept_below(kept, boundary);
  for (int64_t& padding : p.leftpad_k) padding = kept_below(kept, padding);
  for (Indices& row : p.page_table) {
    const int64_t page_size = c.at("k").shape[2];
    row.resize(
        std::clamp<int64_t>((std::ssize(kept) + page_size - 1) / page_size, 1, std::ssize(row)));
  }
  fit_to_lengths(c);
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
  if (has_packed_keys(c)) keep_segments(c, c.params.cu_seqlens_k, {"k", "v"}, kept);
  adjust_batch(c, kept);
}

}  // namespace

void fit_to_lengths(Case& c) {
  // A malformed call must stay so, and a step of mutation may leave pages with no lengths.
  if (c.expect_error || (is_paged(c) && c.params.seqused_k.empty())) return;
  fit_score_masks(c);
  fit_rotation_tables(c);
}

std::vector<Axis> attention_axes(const Case& c) {
  const AttentionShape s = attention_shape(c);
  const size_t rank = s.packed ? 3 : 4;
  const size_t tokens = s.packed ? 0 : 2;
  const int64_t group = s.heads / s.kv_heads;

  Axis sequences{"segments", s.sequences, {}, adjust_segments};
  if (!s.packed) {
    sequences = {"batch", s.sequences, {}, adjust_batch};
    add_uses(sequences, c, {"q", "grad_out"}, 0, rank);
    if (!is_paged(c)) add_uses(sequences, c, {"k", "v"}, 0, rank);
    add_uses(sequences, c, {"key_mask"}, 0, 2);
  }
  add_uses(sequences, c, {"mask", "bias"}, 0, 4);
  Axis kv_heads{"kv_heads", s.kv_heads};
  add_uses(kv_heads, c, {"k", "v"}, 1, c.at("k").shape.size());
  add_uses(kv_heads, c, {"q", "grad_out"}, 1, rank, 1, group);
  add_uses(kv_heads, c, {"mask", "bias"}, 1, 4, 1, group);
  add_uses(kv_heads, c, {"alibi_slopes", "sinks"}, 0, 1, 1, group);
  Axis head_group{"head_group", group};
  add_uses(head_group, c, {"q", "grad_out"}, 1, rank, s.kv_heads);
  add_uses(head_group, c, {"mask", "bias"}, 1, 4, s.kv_heads);
  add_uses(head_group, c, {"alibi_slopes", "sinks"}, 0, 1, s.kv_heads);
  // One scale for all heads stays one.
  if (s.kv_heads > 1) add_uses(kv_heads, c, {"k_scale", "v_scale"}, 0, 1);
  if (s.heads > 1) add_uses(kv_heads, c, {"q_scale"}, 0, 1, 1, group);
  if (s.heads > 1) add_uses(head_group, c, {"q_scale"}, 0, 1, s.kv_heads);
  Axis queries{"queries", s.queries, {}, adjust_queries};
  add_uses(queries, c, {"q", "grad_out"}, tokens, rank);
  if (!s.packed) add_uses(queries, c, {"mask", "bias"}, 2, 4);
  Axis keys{"keys", s.keys, {}, adjust_keys};
  if (!is_paged(c)) add_uses(keys, c, {"k", "v"}, tokens, rank);
  if (!is_ragged(c)) add_uses(keys, c, {"key_mask", "mask", "bias"}, 3, 4);
  Axis head_dim{"head_dim", s.head_dim};
  if (c.has("cos")) head_dim.adjust = rotation_adjustment(c, s.head_dim);
  add_uses(head_dim, c, {"q", "k"}, rank - 1, rank);
  Axis value_dim{"value_dim", s.value_dim};
  add_uses(value_dim, c, {"v", "grad_out"}, rank - 1, rank);
  std::vector axes{sequences, kv_heads, head_group, queries, keys, head_dim, value_dim};
  add_block_axes(c, axes);
  if (c.has("cos")) axes.push_back(rotated_pairs_axis(c));
  if (!is_paged(c)) return axes;
  Axis pages{"pages", c.at("k").shape[0], {}, adjust_pages};
  add_uses(pages, c, {"k", "v"}, 0, 4);
  Axis page_size{"page_size", s.page_size, {}, adjust_page_size};
  add_uses(page_size, c, {"k", "v"}, 2, 4);
  axes.insert(axes.end(), {pages, page_size});
  return axes;
}

}  // namespace kernfuzz
