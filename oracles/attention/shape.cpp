#include "oracles/attention/shape.hpp"
#include <algorithm>
#include <cmath>

namespace kernfuzz {

AttentionShape attention_shape(const Case& c) {
  const Shape& q = c.at("q").shape;
  const Shape& k = c.at("k").shape;
  const size_t tokens = is_packed(c) ? 0 : 2;
  return {.packed = is_packed(c),
          .sequences = is_packed(c) ? std::ssize(c.params.cu_seqlens_q) - 1 : q[0],
          .heads = q[1],
          .kv_heads = k[1],
          .queries = q[tokens],
          .keys = is_paged(c) ? std::ranges::max(c.params.seqused_k) : k[tokens],
          .head_dim = q.back(),
          .value_dim = c.at("v").shape.back(),
          .page_size = is_paged(c) ? k[2] : 0};
}

float scale_of(const Case& c) {
  // With a head size of 0 every score is 0, at any finite scale.
  const auto head_dim = static_cast<double>(std::max<int64_t>(c.at("q").shape.back(), 1));
  return c.params.scale.value_or(static_cast<float>(1 / std::sqrt(head_dim)));
}

int64_t stored_keys(const Case& c, const AttentionShape& s, int64_t sequence) {
  const Indices& boundaries = c.params.cu_seqlens_k;
  if (is_paged(c)) return s.page_size * std::ssize(c.params.page_table[0]);
  return s.packed ? boundaries[sequence + 1] - boundaries[sequence] : s.keys;
}

Shape score_shape(const Case& c) {
  const Params& p = c.params;
  const AttentionShape s = attention_shape(c);
  const auto longest = [](const Indices& ends) {
    int64_t most = 0;
    for (size_t i = 1; i < ends.size(); ++i) most = std::max(most, ends[i] - ends[i - 1]);
    return most;
  };
  int64_t keys = has_packed_keys(c) ? longest(p.cu_seqlens_k) : (is_paged(c) ? 0 : s.keys);
  for (size_t i = 0; is_paged(c) && i < p.seqused_k.size(); ++i)
    keys = std::max(keys, p.seqused_k[i] - (i < p.leftpad_k.size() ? p.leftpad_k[i] : 0));
  return {s.sequences, s.heads, s.packed ? longest(p.cu_seqlens_q) : s.queries, keys};
}

Shape attention_out_shape(const Case& c) {
  Shape shape = c.at("q").shape;
  shape.back() = c.at("v").shape.back();
  return shape;
}

Shape lse_shape(const Case& c) {
  Shape shape = c.at("q").shape;
  shape.pop_back();
  if (is_packed(c)) std::ranges::reverse(shape);
  return shape;
}

}  // namespace kernfuzz
