#include <algorithm>
#include <cmath>

#include "core/cases/schema.hpp"
#include "ops/attention/cache.hpp"
#include "ops/attention/hooks.hpp"
#include "ops/attention/ragged_masks.hpp"
#include "ops/attention/rotation.hpp"
#include "ops/attention/sparse.hpp"
#include "ops/shared/dropout.hpp"
#include "oracles/oracle.hpp"
#include "properties/generate/draw_values.hpp"
#include "properties/generate/tight_values.hpp"

namespace kernfuzz {
namespace {

constexpr int64_t kMostMaskElements = 1 << 24;

/// Where a target takes only equal sizes of two axes, each has the rule of both.
SizeRule rule_for(const Declaration& d, std::string_view axis) {
  const AxisInfo& info = *find_axis(d.op, axis);
  const SizeRule both = intersection(d.size_rule(axis), d.size_rule(info.twin));
  return d.can(info.unequal) || !both.allows(both.snap(1)) ? d.size_rule(axis) : both;
}

AttentionShape draw_any_shape(Recipe& recipe, bool packed, bool paged, bool prefill) {
  const Declaration& d = recipe.declaration();
  const bool gqa = recipe.use("gqa", 0.3);
  // One long axis is far cheaper than two.
  const bool unequal = paged || recipe.use("unequal_lengths", 0.5) ||
                       (recipe.purpose() == Purpose::tight && recipe.use("unequal_lengths", 0.8));
  // Decoding has one query, or a few, against a long cache.
  const bool decode = unequal && recipe.chance(paged && !prefill ? 0.7 : 0.05);
  const bool many = recipe.sometimes(0.05);
  const Shape sizes =
      recipe.sizes({{packed ? "segments" : "batch", many ? 70 : 5, packed ? 0.1 : 0.5},
                    {"kv_heads", many ? 40 : 4, 0.5},
                    {"head_group", gqa ? 8 : 1},
                    {"queries", decode ? 4 : 1 << 16, decode ? 0.7 : 0.05, 12},
                    {"keys", 1 << 16, 0, 12},
                    {"head_dim", many ? 520 : 256, 0, 16}},
                   9, 23);
  AttentionShape s{packed,   sizes[0], sizes[1] * sizes[2], sizes[1], sizes[3], sizes[4],
                   sizes[5], sizes[5]};
  if (gqa && s.heads == s.kv_heads && d.size_rule("head_group").allows(2)) s.heads *= 2;
  if (!unequal) {
    const double scores = static_cast<double>(s.queries) * static_cast<double>(s.keys);
    const int64_t most = std::llround(std::sqrt(scores)) + 1;
    const int64_t length =
        rule_for(d, "keys").snap(recipe.chance(0.5) ? most - 1 : recipe.length(most));
    if (d.size_rule("queries").allows(length) || !d.can("unequal_lengths"))
      s.queries = s.keys = length;
  }
  return s;
}

AttentionShape draw_shape(Recipe& recipe) {
  const Declaration& d = recipe.declaration();
  const bool prefill = draws_paged_prefill(recipe);
  const bool packed = prefill || recipe.use("packed", 0.25);
  const bool paged = prefill || (!packed && recipe.use("paged", 0.15));
  AttentionShape s = recipe.purpose() == Purpose::model_like
                         ? draw_model_shape(recipe, packed, paged)
                         : draw_any_shape(recipe, packed, paged, prefill);
  if (recipe.use("unequal_dims", 0.2)) {
    s.value_dim =
        d.size_rule("value_dim").snap(recipe.length(std::max<int64_t>(2 * s.head_dim, 8)));
  } else if (!d.size_rule("value_dim").allows(s.head_dim)) {
    s.value_dim = rule_for(d, "value_dim").snap(s.head_dim);
    if (!d.can("unequal_dims")) s.head_dim = s.value_dim;
  }
  if (paged) {
    s.page_size = d.size_rule("page_size")
                      .snap(recipe.purpose() == Purpose::model_like
                                ? recipe.one_of<int64_t>({1, 16, 16, 32, 64, 128, 256})
                                : recipe.length(std::min<int64_t>(2 * s.keys, 256)));
  }
  return s;
}

/// Returns whether it is the heads that are to be empty. They are cut once all else is drawn.
bool draw_zero_size(Recipe& recipe, AttentionShape& s) {
  if (s.page_size > 0 || !recipe.use("zero_size", 0.01)) return false;
  int64_t* const size =
      recipe.one_of<int64_t*>({&s.queries, &s.keys, s.packed ? &s.keys : &s.sequences, nullptr});
  if (size != nullptr) *size = 0;
  return size == nullptr;
}

// On entry `s.queries` and `s.keys` are the longest segment's; on return they are the totals.
void draw_packing(Recipe& recipe, AttentionShape& s, Params& p) {
  const bool same = s.queries == s.keys && !recipe.use("unequal_lengths", 0.2);
  const bool gaps = recipe.sometimes(0.35);
  const int64_t longest = recipe.between(0, s.sequences - 1);
  p.cu_seqlens_q = p.cu_seqlens_k = {0};
  for (int64_t i = 0; i < s.sequences; ++i) {
    int64_t queries = i == longest || s.queries == 0 ? s.queries : recipe.length(s.queries);
    int64_t keys = i == longest || s.keys == 0 ? s.keys : recipe.length(s.keys);
    if (gaps && recipe.chance(0.35)) {
      const size_t side = recipe.weighted({2, 1, 1});
      if (side != 1) queries = 0;
      if (side != 2) keys = 0;
    }
    p.cu_seqlens_q.push_back(p.cu_seqlens_q.back() + queries);
    p.cu_seqlens_k.push_back(p.cu_seqlens_k.back() + (same ? queries : keys));
  }
  s.queries = p.cu_seqlens_q.back();
  s.keys = p.cu_seqlens_k.back();
  if (!recipe.sometimes(0.25)) return;
  const int64_t spare = recipe.length(16);
  const size_t side = same ? 0 : recipe.weighted({2, 1, 1});
  if (side != 1) s.queries += spare;
  if (side != 2) s.keys += spare;
}

// A limit on the tokens is one on their total, so the segments are scaled to fit it.
void fit_total(const SizeRule& rule, int64_t longest, int64_t& total, Indices& boundaries) {
  if (rule.allows(total) || total == 0) return;
  for (int64_t& boundary : boundaries) boundary = boundary * longest / total;
  total = longest;
}

// Pages lie in any order, among some that no sequence uses; sequences may share their first.
// Returns the number of pages.
int64_t draw_pages(Recipe& recipe, const AttentionShape& s, Params& p) {
  const int64_t width = (s.keys + s.page_size - 1) / s.page_size;
  Indices pages = index_range(0, s.sequences * width + recipe.between(0, 2));
  recipe.shuffle(pages);
  const bool shared_prefix = recipe.chance(0.2);
  p.seqused_k.clear();
  for (int64_t i = 0; i < s.sequences; ++i) {
    p.page_table.emplace_back(pages.begin() + i * width, pages.begin() + (i + 1) * width);
    if (shared_prefix) p.page_table[i][0] = pages[0];
    p.seqused_k.push_back(i == 0 ? s.keys : recipe.cut(s.keys));
  }
  recipe.shuffle(p.seqused_k);
  return std::ssize(pages);
}

void draw_options(Recipe& recipe, const AttentionShape& s, Params& p) {
  if (recipe.use("causal_top_left", 0.25)) p.causal = Causal::top_left;
  if (recipe.use("causal_bottom_right", 0.2)) p.causal = Causal::bottom_right;
  if (recipe.use("window", 0.2)) {
    const size_t sides = recipe.weighted({2, 1, 2});
    const int64_t reach = std::max(s.queries, s.keys) + 1;
    if (sides != 1) p.window.left = recipe.length(reach) - 1;
    if (sides != 0) p.window.right = recipe.length(reach) - 1;
  }
  if (recipe.use("scale", 0.3)) {
    const double magnitude = recipe.magnitude(-8, 2);
    p.scale =
        static_cast<float>(recipe.one_of({magnitude, magnitude, magnitude, 1.0, -magnitude, 0.0}));
  }
  if (recipe.use("softcap", 0.15)) p.softcap = round_to(DType::bf16, recipe.magnitude(-1, 6));
  if (!(s.packed && s.page_size > 0) && recipe.use("seqused_k", 0.15)) {
    for (int64_t i = 0; i < s.sequences; ++i) {
      p.seqused_k.push_back(
          recipe.cut(s.packed ? p.cu_seqlens_k[i + 1] - p.cu_seqlens_k[i] : s.keys));
    }
  }
}

Shape draw_mask_shape(Recipe& recipe, const Shape& scores) {
  Shape shape{recipe.chance(0.8) ? scores[2] : 1, recipe.chance(0.97) ? scores[3] : 1};
  if (recipe.use("batched_mask", 0.5)) {
    shape.insert(shape.begin(), recipe.chance(0.4) ? scores[1] : 1);
    if (recipe.chance(0.9)) shape.insert(shape.begin(), recipe.chance(0.8) ? scores[0] : 1);
  }
  // At a model's sizes, a mask for every score would be most of the case.
  for (size_t dim = 0; element_count(shape) > kMostMaskElements; ++dim) shape[dim] = 1;
  return shape;
}

std::vector<float> draw_matrices(Recipe& recipe, const Shape& shape) {
  const size_t rank = shape.size();
  return draw_mask(recipe, element_count(std::span(shape).first(rank - 2)), shape[rank - 2],
                   shape.back());
}

Tensor draw_bias(Recipe& recipe, const Shape& shape) {
  const DType dtype = recipe.use("mixed_dtypes", 0.2) ? DType::fp32 : recipe.dtype();
  const size_t kind = recipe.weighted({2, 2, 1});  // real, a mask, or both
  Tensor bias =
      kind == 1 ? filled(dtype, shape, 0) : draw_tensor(recipe, dtype, shape, {-4, 6}, 0.4);
  if (kind == 0) return bias;
  const float masked = recipe.chance(0.5) ? -INFINITY : draw_mask_value(recipe, dtype);
  const std::vector<float> allowed = draw_matrices(recipe, shape);
  for (size_t i = 0; i < allowed.size(); ++i) {
    if (allowed[i] == 0) bias.values[i] = masked;
  }
  return bias;
}

void draw_masks(Recipe& recipe, const AttentionShape& s, Case& c) {
  if (is_ragged(c) && !recipe.use("ragged_mask", 0.5)) return;
  Shape scores = score_shape(c);
  // A mask with no elements would be a feature of its own, and one of size 1 broadcasts.
  if (is_ragged(c)) std::ranges::replace(scores, 0, 1);
  const double gain = is_ragged(c) ? 3 : 1;
  if (!is_ragged(c) && recipe.use("key_mask", 0.3)) {
    c.tensors["key_mask"] = {
        DType::boolean, {s.sequences, s.keys}, draw_mask(recipe, s.sequences, 1, s.keys)};
  }
  if (recipe.use("mask", 0.25 * gain)) {
    const Shape shape = draw_mask_shape(recipe, scores);
    c.tensors["mask"] = {DType::boolean, shape, draw_matrices(recipe, shape)};
    if (is_ragged(c)) draw_draft_tree(recipe, c);
  }
  if (recipe.use("bias", 0.25 * gain))
    c.tensors["bias"] = draw_bias(recipe, draw_mask_shape(recipe, scores));
}

// Gives Q and K a shared direction, so that all scores are far from zero, or climb or fall along
// the keys and so keep moving a running maximum.
void draw_score_trend(Recipe& recipe, const AttentionShape& s, Case& c) {
  if (scale_of(c) == 0) return;
  const double score = recipe.magnitude(2, recipe.chance(0.7) ? 8 : 15);
  const double length = std::sqrt(score / std::abs(scale_of(c)));
  const auto start = recipe.one_of({-1.0, -1.0, 1.0, 0.0});
  const auto end = start != 0 && recipe.chance(0.6) ? start : recipe.sign();
  const int64_t dim = recipe.between(0, s.head_dim - 1);
  std::vector<float>& q = c.at("q").values;
  std::vector<float>& k = c.at("k").values;
  for (size_t i = dim; i < q.size(); i += s.head_dim) q[i] = saturate(c.dtype, length);
  for (int64_t row = 0; row * s.head_dim < std::ssize(k); ++row) {
    const int64_t key = s.packed ? row / s.kv_heads : row % s.keys;
    const double along = static_cast<double>(key) / static_cast<double>(s.keys);
    k[row * s.head_dim + dim] = saturate(c.dtype, length * (start + (end - start) * along));
  }
}

// All scores are within 1 of 0, so every key counts. K is high where V is, so the terms of grad_q
// have one sign, as those of out, grad_k and grad_v do.
void draw_tight_values(Recipe& recipe, const Shape& q, Shape kv, int64_t value_dim, Case& c) {
  const TightValues tight = TightValues::drawn(recipe);
  const bool both_signs = recipe.chance(0.4) && !tight.is_sparse();
  const auto tokens = [](const Shape& shape) {
    return lines_along(shape, shape.size() == 3 ? 0 : 2);
  };
  const double scale = c.params.scale.value_or(1 / std::sqrt(q.back()));
  const double small = 1 / std::max(4 * std::abs(scale) * static_cast<double>(q.back()), 1.0);
  Tensors& t = c.tensors;
  t["q"] = tight.terms(c.dtype, q, tokens(q), small);
  t["k"] = tight.fill(c.dtype, kv, tokens(kv), tight.is_sparse() ? 0 : -1, 1);
  kv.back() = value_dim;
  // A V of both signs makes out cancel, and so takes its rounding out of the bound on grad_q.
  t["v"] = both_signs ? tight.fill(c.dtype, kv, tokens(kv), -tight.gain(), 1.0625 * tight.gain())
                      : tight.terms(c.dtype, kv, tokens(kv), tight.gain());
  const Shape out = attention_out_shape(c);
  t["grad_out"] = tight.terms(c.dtype, out, tokens(out), 1 / tight.gain());
}

void draw_inputs(Recipe& recipe, const AttentionShape& s, Case& c) {
  // A model-like case is there for its size, which ill-conditioned values would leave untested.
  const double hard = recipe.one_of({0.0, 0.3, 0.7}) / (recipe.purpose() == Purpose::usual ? 1 : 3);
  draw_attention_values(recipe, s, hard, c);
  Tensors& t = c.tensors;
  // Self-attention with no projections.
  for (const char* twin : {"q", "v"}) {
    if (t[twin].shape == t["k"].shape && recipe.sometimes(0.03) && hard == 0) t[twin] = t["k"];
  }
  if (recipe.use("alibi_slopes", 0.12)) {
    Tensor& slopes = t["alibi_slopes"] = filled(DType::fp32, {s.heads}, 0);
    for (float& slope : slopes.values) slope = static_cast<float>(recipe.magnitude(-8, 0));
  }
  if (recipe.use("sinks", 0.12))
    t["sinks"] = draw_tensor(recipe, DType::fp32, {s.heads}, {-2, 7}, 0.4);
}

// A loss leaves out padding: rows with no real key, or the last few of each sequence.
void ignore_padding(Recipe& recipe, Case& c) {
  const AttentionMask mask(c);
  const int64_t width = mask.shape().value_dim;
  const int64_t tail = recipe.chance(0.3) ? recipe.cut(mask.shape().queries / 2) : 0;
  mask.for_each_query([&](const Query& query) {
    const KeyRange band = mask.band(query);
    int64_t key = band.first;
    while (key < band.last && !(mask.unmasked(query, key) && mask.bias(query, key) > -kMaskLike))
      ++key;
    if (key == band.last || query.index >= query.sequence.queries - tail) {
      std::fill_n(&c.at("grad_out").values[mask.query_row(query) * width], width, 0.0F);
    }
  });
}

// A case that is too large to judge whole can be, if few of its rows have a gradient.
void thin_gradient(Recipe& recipe, Case& c) {
  const AttentionMask mask(c);
  const AttentionShape& s = mask.shape();
  const int64_t scores = std::ssize(c.at("q").values) / s.head_dim * s.keys;
  const double share =
      static_cast<double>(recipe.declaration().sample_above) / static_cast<double>(scores);
  if (share >= 1 || recipe.chance(0.5)) return;
  mask.for_each_query([&](const Query& query) {
    if (recipe.chance(share / 16) || query.index == query.sequence.queries - 1) return;
    std::fill_n(&c.at("grad_out").values[mask.query_row(query) * s.value_dim], s.value_dim, 0.0F);
  });
}

}  // namespace

void draw_attention_values(Recipe& recipe, const AttentionShape& s, double hard, Case& c) {
  const auto shape = [&](int64_t heads, int64_t tokens, int64_t dim) {
    return s.packed ? Shape{tokens, heads, dim} : Shape{s.sequences, heads, tokens, dim};
  };
  Shape kv = shape(s.kv_heads, s.keys, s.head_dim);
  if (s.page_size > 0) kv = {draw_pages(recipe, s, c.params), s.kv_heads, s.page_size, s.head_dim};
  if (recipe.purpose() == Purpose::tight)
    return draw_tight_values(recipe, shape(s.heads, s.queries, s.head_dim), kv, s.value_dim, c);
  const int room = c.dtype == DType::fp16 ? 5 : 16;
  Tensors& t = c.tensors;
  t["q"] = draw_tensor(recipe, c.dtype, shape(s.heads, s.queries, s.head_dim), {-8, 3}, hard);
  t["k"] = draw_tensor(recipe, c.dtype, kv, {-8, 3}, hard);
  kv.back() = s.value_dim;
  t["v"] = draw_tensor(recipe, c.dtype, kv, {-2 * room, room}, hard);
  t["grad_out"] = draw_tensor(recipe, c.dtype, attention_out_shape(c), {-2 * room, room / 2}, hard);
  if (recipe.sometimes(0.12)) draw_score_trend(recipe, s, c);
}

Case draw_attention(Recipe& recipe) {
  Case c{recipe.declaration().op, recipe.dtype()};
  AttentionShape shape = draw_shape(recipe);
  const bool has_empty_heads = draw_zero_size(recipe, shape);
  c.params.shared_kv = draw_latent_shape(recipe, shape);
  if (const AttentionShape longest = shape; shape.packed) {
    (shape.page_size > 0 ? draw_prefill_queries : draw_packing)(recipe, shape, c.params);
    const Declaration& d = recipe.declaration();
    fit_total(rule_for(d, "queries"), longest.queries, shape.queries, c.params.cu_seqlens_q);
    fit_total(rule_for(d, "keys"), longest.keys, shape.keys, c.params.cu_seqlens_k);
  }
  draw_options(recipe, shape, c.params);
  draw_inputs(recipe, shape, c);
  draw_cache(recipe, c);
  draw_masks(recipe, shape, c);
  // A rotation takes away the backward pass.
  draw_attention_rotation(recipe, c, recipe.declaration().gradients.empty() ? 0.6 : 0.05);
  draw_sparse_masks(recipe, c);
  if (recipe.chance(0.35)) ignore_padding(recipe, c);
  thin_gradient(recipe, c);
  if (!is_paged(c) && !has_codes(c) && recipe.use("dropout_p", 0.12)) draw_dropout(recipe, c);
  if (recipe.use("quantize", 0.1)) draw_quantized_attention(recipe, c);
  // Decoding has no backward pass, and that would be most of the cost of a long cache.
  if (recipe.purpose() == Purpose::model_like && shape.keys > 256 * shape.queries &&
      !contains(recipe.declaration().required, "backward") && recipe.chance(0.9))
    drop_backward(c);
  if (has_empty_heads && can_have_empty_heads(c))
    c = keep(keep(c, "head_dim", {}), "value_dim", {});
  return c;
}

}  // namespace kernfuzz
