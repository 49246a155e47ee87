// Conditions on which keys the queries of an attention case may see.
#include <algorithm>
#include <set>

#include "ops/attention/hooks.hpp"
#include "ops/attention/ragged_masks.hpp"
#include "ops/shared/causal.hpp"
#include "oracles/oracle.hpp"

namespace kernfuzz {
namespace {

template <typename Test>
bool any_query(const Case& c, Test test) {
  const AttentionMask mask(c);
  bool found = false;
  mask.for_each_query([&](const Query& query) { found = found || test(mask, query); });
  return found;
}

// `mask` views the case, so it sees each change.
void unmask(Case& c, const AttentionMask& mask, const Query& query, int64_t key) {
  for (const char* name : {"key_mask", "mask", "block_mask", "bias"}) {
    if (!c.has(name)) continue;
    Tensor& tensor = c.at(name);
    float& entry = tensor.values[mask.entry(name, query, key)];
    if (tensor.dtype == DType::boolean) entry = 1;
    if (entry == -INFINITY) entry = 0;
  }
}

// A row that only a tensor masks gets one key back. One with no key in its band is dropped.
void fill_empty_rows(Case& c) {
  const AttentionMask mask(c);
  std::set<int64_t> hopeless;
  for (const Query& query : empty_rows(mask)) {
    const KeyRange band = mask.band(query);
    if (band.first == band.last) {
      hopeless.insert(query.sequence.first_query + query.index);
    } else if (mask.first_key(query) < 0) {
      unmask(c, mask, query, band.last - 1);
    }
  }
  if (hopeless.empty()) return;
  Indices kept = index_range(0, mask.shape().queries);
  std::erase_if(kept, [&](int64_t query) { return hopeless.contains(query); });
  const bool banded = c.params.causal != Causal::none || c.params.window != Window{} ||
                      c.params.chunk > 0 || !c.params.seqused_k.empty();
  if (!kept.empty() || !banded) {
    c = keep(c, "queries", kept);
    return;
  }
  c.params.causal = Causal::none;
  c.params.window = {};
  c.params.chunk = 0;
  c.params.seqused_k.clear();
}

bool is_mask_like(float bias) { return std::isfinite(bias) && std::abs(bias) >= kMaskLike; }

// The allowed key with the greatest bias, if that bias is mask-like; otherwise -1.
int64_t top_biased_key(const AttentionMask& mask, const Query& query) {
  const KeyRange band = mask.band(query);
  int64_t top = -1;
  for (int64_t key = band.first; key < band.last; ++key) {
    if (mask.unmasked(query, key) && (top < 0 || mask.bias(query, key) > mask.bias(query, top))) {
      top = key;
    }
  }
  return top >= 0 && is_mask_like(mask.bias(query, top)) ? top : -1;
}

void unbias_rows(Case& c) {
  const AttentionMask mask(c);
  mask.for_each_query([&](const Query& query) {
    for (int64_t key = 0; (key = top_biased_key(mask, query)) >= 0;) {
      c.at("bias").values[mask.entry("bias", query, key)] = 0;
    }
  });
}

bool starts_masked(const AttentionMask& mask, const Query& query) {
  return mask.first_key(query) > mask.band(query).first;
}

void unmask_first_keys(Case& c) {
  const AttentionMask mask(c);
  mask.for_each_query([&](const Query& query) {
    if (starts_masked(mask, query)) unmask(c, mask, query, mask.band(query).first);
  });
}

bool is_batched(const Tensor* tensor) {
  return tensor != nullptr && tensor->shape.size() > 2 &&
         element_count(std::span(tensor->shape).first(tensor->shape.size() - 2)) != 1;
}

void share_first_mask(Case& c) {
  for (const char* name : {"mask", "block_mask", "bias"}) {
    if (!is_batched(c.find(name))) continue;
    Tensor& tensor = c.at(name);
    for (size_t dim = 0; dim + 2 < tensor.shape.size(); ++dim) {
      if (tensor.shape[dim] > 1) tensor = take(tensor, dim, Indices{0});
    }
  }
}

bool has_masked_key(const Case& c) {
  return any_query(c, [&](const AttentionMask& mask, const Query& query) {
    const KeyRange band = mask.band(query);
    const bool dense = !is_ragged(c);
    if (band.last - band.first < (dense ? mask.shape().keys : query.sequence.keys)) return true;
    if (mask.is_band_only() || (query.index > 0 && mask.is_same_for_queries())) return false;
    int64_t key = band.first;
    while (key < band.last && mask.unmasked(query, key)) ++key;
    return key < band.last;
  });
}

void drop_masks(Case& c) {
  c.params.causal = Causal::none;
  c.params.window = {};
  c.params.chunk = 0;
  if (!is_paged(c)) c.params.seqused_k.clear();
  for (const char* name : {"key_mask", "mask", "block_mask"}) drop_tensor(c, name);
  if (c.has("bias")) std::ranges::replace(c.at("bias").values, -INFINITY, 0.0F);
}

// The same keys allowed, by one dense mask, one key mask or one bias.
std::vector<Case> restate_masks(const Case& c) {
  const AttentionMask mask(c);
  const AttentionShape& s = mask.shape();
  if (is_ragged(c) || s.sequences * s.heads > 1) return {};
  Tensor allowed = filled(DType::boolean, {s.queries, s.keys}, 0);
  mask.for_each_query([&](const Query& query) {
    const KeyRange band = mask.band(query);
    for (int64_t key = band.first; key < band.last; ++key) {
      allowed.values[query.index * s.keys + key] = mask.unmasked(query, key) ? 1 : 0;
    }
  });
  Case plain = c;
  drop_masks(plain);
  std::vector<Case> cases{plain};
  cases.back().tensors["mask"] = allowed;
  if (s.queries > 0 && take(allowed, 0, Indices(s.queries, 0)) == allowed) {
    cases.emplace_back(plain).tensors["key_mask"] = take(allowed, 0, Indices{0});
  }
  if (c.has("bias")) return cases;
  Tensor& bias = cases.emplace_back(plain).tensors["bias"] = {c.dtype, allowed.shape};
  for (const float value : allowed.values) bias.values.push_back(value != 0 ? 0 : -INFINITY);
  return cases;
}

}  // namespace

Conditions attention_mask_conditions() {
  return {
      {"empty_row", "a query with no key", Kind::structure,
       [](const Case& c) {
         return any_query(c,
                          [](const auto& mask, const Query& q) { return mask.first_key(q) < 0; });
       },
       fill_empty_rows},
      {"biased_row", "a query whose every key has a mask-like bias", Kind::structure,
       [](const Case& c) {
         return c.has("bias") && any_query(c, [](const auto& mask, const Query& query) {
                  return top_biased_key(mask, query) >= 0;
                });
       },
       unbias_rows},
      {"mask_like_bias", "a huge finite bias", Kind::values,
       [](const Case& c) {
         return c.has("bias") && std::ranges::any_of(c.at("bias").values, is_mask_like);
       },
       [](Case& c) { std::ranges::replace_if(c.at("bias").values, is_mask_like, 0.0F); }},
      {"first_key_masked", "a query whose first key is masked", Kind::values,
       [](const Case& c) { return any_query(c, starts_masked); }, unmask_first_keys, true},
      {"batched_mask", "a mask or bias per batch entry or head", Kind::feature,
       [](const Case& c) {
         return is_batched(c.find("mask")) || is_batched(c.find("bias")) ||
                is_batched(c.find("block_mask"));
       },
       share_first_mask},
      ragged_mask_condition(),
      {"key_mask"},
      {"mask"},
      {"block_mask"},
      {"bias"},
      alignment_condition(Causal::top_left),
      alignment_condition(Causal::bottom_right),
      causal_condition(),
      {"window"},
      {"chunk"},
      {"diagonal"},
      {"seqused_k", "seqused_k", Kind::feature,
       [](const Case& c) { return !c.params.seqused_k.empty() && !is_paged(c); },
       [](Case& c) { c.params.seqused_k.clear(); }, false, nullptr, "paged"},
      {"masked_key", "a masked key", Kind::structure, has_masked_key, drop_masks, true,
       restate_masks},
  };
}

}  // namespace kernfuzz
