// Which inputs of attention reach which results, and the ways to get a call of it wrong.
#include "properties/relations.hpp"
#include <algorithm>
#include "ops/attention/cache.hpp"
#include "ops/attention/hooks.hpp"
#include "ops/shared/dropout.hpp"
#include "ops/shared/quantize.hpp"
#include "properties/check/variants.hpp"

namespace kernfuzz {
namespace {

std::vector<ValuesInUse> tokens_in_use(const Case& c) {
  const AttentionMask mask(c);
  std::vector<bool> queries(head_rows(c.at("q")));
  std::vector<bool> keys(head_rows(c.at("k")));
  int64_t visited = 0;
  mask.for_each_query([&](const Query& query) {
    queries[mask.query_row(query)] = true;
    KeyRange band = mask.band(query);
    // Bands only move on from one query to the next.
    if (query.index == 0 || !mask.is_same_for_queries()) visited = 0;
    band.first = std::max(band.first, visited);
    visited = std::max(visited, band.last);
    const int64_t kv_head = mask.kv_head(query);
    for (int64_t key = band.first; key < band.last; ++key) {
      if (mask.unmasked(query, key)) keys[mask.key_row(query.sequence, kv_head, key)] = true;
    }
  });
  const auto head_dim = static_cast<size_t>(mask.shape().head_dim);
  const auto value_dim = static_cast<size_t>(mask.shape().value_dim);
  std::vector<ValuesInUse> tensors{
      {"q", queries, head_dim}, {"k", keys, head_dim}, {"v", keys, value_dim}};
  if (c.has("grad_out")) tensors.push_back({"grad_out", queries, value_dim});
  return tensors;
}

std::optional<Dependence> last_query_with_a_key(const Case& c) {
  if (has_dropout(c)) return std::nullopt;  // all its keys may be dropped
  // With a scale of 0, BLAS does not read its operands at all, and that is no fault.
  if (c.params.scale == 0.0F || c.at("q").values.empty() || !has_nan(c.at("q").dtype) ||
      !can_give_nan(c))
    return std::nullopt;
  const AttentionMask mask(c);
  std::optional<Dependence> last;
  mask.for_each_query([&](const Query& query) {
    const int64_t row = mask.query_row(query);
    if (mask.first_key(query) >= 0)
      last = {row * mask.shape().head_dim, row * mask.shape().value_dim};
  });
  return last;
}

/// No KV head, and a number that does not divide the query heads.
void add_head_mistakes(const Case& c, std::vector<Case>& calls) {
  // With nothing to compute, a library may return before it looks.
  const AttentionMask mask(c);
  const auto has_scores = [](const Sequence& s) { return s.queries > 0 && s.keys > 0; };
  if (std::ranges::none_of(mask.sequences(), has_scores)) return;
  // One query head would broadcast to any number.
  const Case several = mask.shape().heads > 1 ? c : resized(c, "head_group", 2);
  const int64_t heads = several.at("q").shape[1];
  for (const int64_t wrong : {int64_t{0}, heads > 2 ? heads - 1 : heads + 1}) {
    add_malformed(calls, several, [&](Case& m) {
      for (const char* name : {"k", "v"}) m.at(name) = take(m.at(name), 1, Indices(wrong, 0));
    });
  }
}

void add_attention_mistakes(const Case& c, std::vector<Case>& calls) {
  add_head_mistakes(c, calls);
  if (!c.params.shared_kv) add_resized(calls, c, "v", has_packed_keys(c) ? 0 : 2);
  for (const char* name : {"q_scale", "k_scale", "v_scale"}) add_resized(calls, c, name, 0);
  if (!c.params.leftpad_k.empty())
    add_malformed(calls, c, [](Case& m) { m.params.leftpad_k[0] = m.params.seqused_k[0] + 1; });
  add_resized(calls, c, "k", c.at("k").shape.size() - 1);
  add_resized(calls, c, "key_mask", 1);
  add_resized(calls, c, "sin", 1);
  add_scale_mistakes(c, calls);
  add_resized(calls, c, "block_mask", 3);
  if (has_packed_keys(c))
    add_malformed(calls, c, [](Case& m) { m.params.cu_seqlens_k.back() = m.at("k").shape[0] + 1; });
  if (is_packed(c)) {
    add_malformed(calls, c, [](Case& m) {
      Indices& ends = m.params.cu_seqlens_q;
      ends.back() = ends[ends.size() - 2] - 1;
    });
  }
  if (!c.params.seqused_k.empty()) {
    add_malformed(calls, c,
                  [](Case& m) { m.params.seqused_k[0] = std::ssize(m.at("k").values) + 1; });
  }
  if (is_paged(c) && c.params.seqused_k[0] > left_padding(c, 0)) {
    const Shape& pool = c.at("k").shape;
    add_malformed(calls, c,
                  [&](Case& m) { m.params.page_table[0][left_padding(c, 0) / pool[2]] = pool[0]; });
  }
  if (c.has("mask")) add_resized(calls, c, "mask", c.at("mask").shape.size() - 1);
}

Indices undefined_rows(const Case& c, const Output& /*output*/, const Conventions& conventions) {
  if (conventions.empty_row != EmptyRow::undefined) return {};
  const AttentionMask mask(c);
  const int64_t width = mask.shape().value_dim;
  Indices elements;
  for (const Query& query : empty_rows(mask)) {
    for (int64_t d = 0; d < width; ++d) elements.push_back(mask.query_row(query) * width + d);
  }
  return elements;
}

void halve_scale(Case& c) { c.params.scale = scale_of(c) / 2; }

void switch_causal(Case& c) {
  c.params.causal = c.params.causal == Causal::none ? Causal::top_left : Causal::none;
}

}  // namespace

const Relations* attention_relations() {
  static const Relations hooks{.values_in_use = tokens_in_use,
                               .dependence = last_query_with_a_key,
                               .mistakes = add_attention_mistakes,
                               .other_settings = {halve_scale, switch_causal},
                               .undefined = undefined_rows,
                               .joint_masks = {"causal", "window", "chunk", "block_mask",
                                               "seqused_k", "key_mask", "mask", "bias"}};
  return &hooks;
}

}  // namespace kernfuzz
