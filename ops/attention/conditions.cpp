// Conditions on the shapes, options and values of an attention case.
#include <algorithm>
#include <cmath>
#include "ops/attention/cache.hpp"
#include "ops/attention/hooks.hpp"
#include "ops/attention/rotation.hpp"
#include "ops/shared/dropout.hpp"
#include "ops/shared/quantize.hpp"

namespace kernfuzz {
namespace {

constexpr double kLargeScore = 32;

double longest_row(const Tensor& tensor) {
  const size_t width = tensor.shape.back();
  double longest = 0;
  for (size_t first = 0; first < tensor.values.size(); first += width) {
    double squares = 0;
    for (size_t i = first; i < first + width; ++i) {
      squares += static_cast<double>(tensor.values[i]) * tensor.values[i];
    }
    if (std::isfinite(squares)) longest = std::max(longest, squares);
  }
  return std::sqrt(longest);
}

bool same(const Case& c, const char* a, const char* b) {
  return !c.at(a).values.empty() && c.at(a).shape == c.at(b).shape &&
         c.at(a).values == c.at(b).values;
}

bool has_equal_inputs(const Case& c) {
  return same(c, "k", "q") || (same(c, "k", "v") && !c.params.shared_kv);
}

void change_keys(Case& c) {
  Tensor& k = c.at("k");
  k.strides.clear();
  float& first = k.values.front();
  first = first == 0 ? 1 : saturate(k.dtype, first / 2.0);
}

Indices filled_segments(const Case& c) {
  Indices kept;
  const AttentionMask mask(c);
  for (const Sequence& sequence : mask.sequences()) {
    const Indices& keys = c.params.cu_seqlens_k;
    const bool has_keys =
        is_paged(c) ? sequence.keys > 0 : keys[sequence.index + 1] > keys[sequence.index];
    if (sequence.queries > 0 && has_keys) kept.push_back(sequence.index);
  }
  return kept;
}

void drop_empty_segments(Case& c) {
  if (const Indices kept = filled_segments(c); !kept.empty()) {
    c = keep(c, "segments", kept);
    return;
  }
  if (is_paged(c)) c = keep(c, "segments", {0});
  fill_empty_axes(c);
  c.params.cu_seqlens_q = {0, c.at("q").shape[0]};
  if (is_paged(c)) {
    c.params.seqused_k = {1};
    c.params.leftpad_k.clear();
    return;
  }
  c.params.cu_seqlens_k = {0, c.at("k").shape[0]};
  c.params.seqused_k.clear();
}

bool has_spare_tokens(const Case& c) {
  return is_packed(c) &&
         (c.params.cu_seqlens_q.back() < c.at("q").shape[0] ||
          (has_packed_keys(c) && c.params.cu_seqlens_k.back() < c.at("k").shape[0]));
}

void drop_spare_tokens(Case& c) {
  c = resized(c, "queries", c.params.cu_seqlens_q.back());
  if (has_packed_keys(c)) c = resized(c, "keys", c.params.cu_seqlens_k.back());
}

// The segment with the most scores becomes a batch of one.
void unpack(Case& c) {
  const std::vector<Sequence> sequences = AttentionMask(c).sequences();
  const Sequence largest = std::ranges::max(
      sequences, {}, [](const Sequence& s) { return (s.queries + 1) * (s.keys + 1); });
  c = keep(c, "segments", {largest.index});
  drop_spare_tokens(c);
  c.params.cu_seqlens_q.clear();
  c.params.cu_seqlens_k.clear();
  for (const char* name : {"q", "k", "v", "grad_out"}) {
    if (!c.has(name) || c.at(name).shape.size() != 3) continue;
    const Tensor& packed = c.at(name);
    const Shape& shape = packed.shape;
    Tensor dense = filled(packed.dtype, {1, shape[1], shape[0], shape[2]}, 0);
    for_each_position(dense.shape, {0, shape[2], shape[1] * shape[2], 1},
                      [&](int64_t i, int64_t source) { dense.values[i] = packed.values[source]; });
    c.at(name) = dense;
  }
  fit_to_lengths(c);
}

void gather_pages(Case& c) {
  c.params.leftpad_k.clear();
  c.params.huge_pool = false;
  const AttentionMask mask(c);
  const AttentionShape& s = mask.shape();
  for (const char* name : {"k", "v"}) {
    const Tensor& pool = c.at(name);
    const int64_t width = pool.shape.back();
    Tensor dense{pool.dtype, {s.sequences, s.kv_heads, s.keys, width}};
    for (int64_t row = 0; row < s.sequences * s.kv_heads * s.keys; ++row) {
      const Sequence& sequence = mask.sequences()[row / s.keys / s.kv_heads];
      const auto first = pool.values.begin() +
                         mask.key_row(sequence, row / s.keys % s.kv_heads, row % s.keys) * width;
      dense.values.insert(dense.values.end(), first, first + width);
    }
    c.at(name) = dense;
  }
  c.params.page_table.clear();
  if (std::ranges::min(c.params.seqused_k) == s.keys) c.params.seqused_k.clear();
  fit_to_lengths(c);
}

// The shorter side grows, so that what needs the longer one stays.
void equalise(Case& c, std::string_view a, std::string_view b) {
  const std::vector<Axis> axes = axes_of(c);
  const auto [least, most] = std::minmax({size_of(axes, a), size_of(axes, b)});
  // A long axis against a short one would grow into a huge case.
  const int64_t size = least == 0 ? 0 : std::min(most, std::max<int64_t>(least, 256));
  c = resized(resized(c, a, size), b, size);
}

void equalise_segments(Case& c) {
  Indices ends_q = c.params.cu_seqlens_q;
  Indices ends_k = c.params.cu_seqlens_k;
  ends_q.push_back(c.at("q").shape[0]);
  ends_k.push_back(c.at("k").shape[0]);
  Indices queries;
  Indices keys;
  for (size_t i = 1; i < ends_q.size(); ++i) {
    const auto [least, most] = std::minmax({ends_q[i] - ends_q[i - 1], ends_k[i] - ends_k[i - 1]});
    for (int64_t t = 0; least > 0 && t < std::min(most, std::max<int64_t>(least, 256)); ++t) {
      queries.push_back(std::min(ends_q[i - 1] + t, ends_q[i] - 1));
      keys.push_back(std::min(ends_k[i - 1] + t, ends_k[i] - 1));
    }
  }
  c = keep(keep(c, "queries", queries), "keys", keys);
}

void repeat_kv_heads(Case& c) {
  const AttentionShape s = attention_shape(c);
  Indices heads;
  for (int64_t head = 0; head < s.heads; ++head) heads.push_back(head / (s.heads / s.kv_heads));
  take_kv_heads(c, heads);
}

Conditions shape_conditions() {
  return {
      {"spare_tokens", "tokens past the last segment", Kind::structure, has_spare_tokens,
       drop_spare_tokens},
      {"empty_segment", "a segment of length 0", Kind::structure,
       [](const Case& c) {
         return is_packed(c) && filled_segments(c).size() + 1 < c.params.cu_seqlens_q.size();
       },
       drop_empty_segments},
      {"empty_head", "a head size of 0", Kind::structure,
       [](const Case& c) { return c.at("q").shape.back() == 0; }, fill_empty_axes},
      // A kernel that takes packed sequences, and also pages, need not take both at once.
      {"packed", "packed sequences", Kind::feature,
       [](const Case& c) { return has_packed_keys(c); }, unpack, false, nullptr, "paged_prefill"},
      {"paged", "paged KV", Kind::feature,
       [](const Case& c) { return is_paged(c) && !is_packed(c); }, gather_pages, false, nullptr,
       "paged_prefill"},
      {"paged_prefill", "packed queries over pages", Kind::feature, is_paged_prefill,
       [](Case& c) {
         unpack(c);
         gather_pages(c);
       }},
      {"gqa", "fewer KV heads than Q heads", Kind::feature,
       [](const Case& c) { return c.at("q").shape[1] != c.at("k").shape[1]; }, repeat_kv_heads},
      {"unequal_lengths", "Lq != Lk", Kind::feature,
       [](const Case& c) {
         const AttentionShape s = attention_shape(c);
         return !is_paged(c) &&
                (s.queries != s.keys || c.params.cu_seqlens_q != c.params.cu_seqlens_k);
       },
       [](Case& c) { is_packed(c) ? equalise_segments(c) : equalise(c, "queries", "keys"); }, true,
       nullptr, "paged"},
      {"unequal_dims", "Dv != D", Kind::feature,
       [](const Case& c) { return c.at("q").shape.back() != c.at("v").shape.back(); },
       [](Case& c) { equalise(c, "head_dim", "value_dim"); }, true},
  };
}

}  // namespace

double score_limit(const Case& c) {
  return std::abs(scale_of(c)) * longest_row(c.at("q")) * longest_row(c.at("k")) *
         peak_scale(c, "q") * peak_scale(c, "k");
}

void shrink_scores(Case& c) {
  const int excess = std::ilogb(score_limit(c)) - 1;
  const int q_lead = std::ilogb(peak(c.at("q")) / peak(c.at("k")));
  const int q_share = std::clamp((excess + q_lead) / 2, 0, excess);
  scale_by_power_of_two(c.at("q"), -q_share);
  scale_by_power_of_two(c.at("k"), q_share - excess);
}

void add_cuts_past_equal_inputs(const Case& c, std::vector<Change>& changes) {
  if (c.at("q").values.size() != 2 || has_equal_inputs(c)) return;
  for (const char* axis : {"head_dim", "head_group"}) {
    if (!has_equal_inputs(resized(c, axis, 1))) continue;
    changes.emplace_back([axis](Case& e) {
      e = resized(e, axis, 1);
      for (int tries = 0; tries < 2 && has_equal_inputs(e); ++tries) change_keys(e);
    });
  }
}

Conditions attention_conditions() {
  Conditions conditions = cache_conditions();
  std::ranges::move(shape_conditions(), std::back_inserter(conditions));
  std::ranges::move(attention_rotation_conditions(), std::back_inserter(conditions));
  std::ranges::move(given_scale_conditions(), std::back_inserter(conditions));
  conditions.insert(
      conditions.end(),
      {{"nonpositive_scale", "a scale of 0 or less", Kind::structure,
        [](const Case& c) { return scale_of(c) <= 0; },
        [](Case& c) { c.params.scale = scale_of(c) == 0 ? 0.125F : -scale_of(c); }},
       {"scale"},
       {"softcap"},
       {"alibi_slopes"},
       {"sinks"},
       dropout_condition(),
       {"equal_inputs", "K equal to Q or to V", Kind::structure, has_equal_inputs, change_keys},
       {"large_scores", "large scores", Kind::values,
        [](const Case& c) { return score_limit(c) > kLargeScore; }, shrink_scores}});
  return conditions;
}

}  // namespace kernfuzz
