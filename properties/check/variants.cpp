#include "properties/check/variants.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/cases/attention_mask.hpp"
#include "core/cases/row_shape.hpp"
#include "core/cases/schema.hpp"

namespace kernfuzz {
namespace {

// It fits FP16, and its products fit FP32.
constexpr float kLargeFiller = 4096;

/// Spoils each run of `width` values that is not in use. Returns whether there was one.
bool spoil(Case& c, const std::string& name, const std::vector<bool>& in_use, size_t width,
           bool with_nan) {
  // Each has its own, or spoiling could make K equal to Q or to V, which is another kind of case.
  const float filler = kLargeFiller - (name == "q" ? 32.0F : (name == "k" ? 64.0F : 0.0F));
  Tensor& tensor = c.at(name);
  for (size_t i = 0; i < tensor.values.size(); ++i) {
    if (!in_use[i / width]) tensor.values[i] = with_nan ? NAN : (i % 3 == 2 ? -filler : filler);
  }
  return contains(in_use, false);
}

bool spoil_attention(Case& c, bool with_nan) {
  const AttentionMask mask(c);
  std::vector<bool> queries(c.at("q").values.size() / mask.shape().head_dim);
  std::vector<bool> keys(c.at("k").values.size() / mask.shape().head_dim);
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
  bool any = false;
  for (const auto& [name, in_use] :
       {std::pair{"q", &queries}, {"grad_out", &queries}, {"k", &keys}, {"v", &keys}}) {
    if (c.has(name) && spoil(c, name, *in_use, c.at(name).shape.back(), with_nan)) any = true;
  }
  return any;
}

bool spoil_softmax(Case& c, bool with_nan) {
  if (!c.has("mask")) return false;
  return spoil(c, "x", unmasked_logits(c), 1, with_nan);
}

Case forward_only(Case c) {
  drop_backward(c);
  return c;
}

/// The case with each value replaced by the bits of its own index, so that a cut shows what it
/// kept.
Case numbered(Case c) {
  c.tensors["grad_out"] = filled(c.dtype, schema_of(c.op).out_shape(c), 0);
  for (auto& [name, tensor] : c.tensors) {
    for (uint32_t i = 0; i < tensor.values.size(); ++i) tensor.values[i] = std::bit_cast<float>(i);
  }
  return c;
}

void add_malformed(std::vector<Case>& calls, Case c, const std::function<void(Case&)>& mistake) {
  mistake(c);
  c.expect_error = true;
  if (is_valid(c) && !malformation(c).empty()) calls.push_back(std::move(c));
}

// Not to or from a length of 1, which many libraries broadcast.
void add_resized(std::vector<Case>& calls, const Case& c, const std::string& name, size_t dim) {
  if (!c.has(name) || c.at(name).shape[dim] < 2) return;
  const int64_t size = c.at(name).shape[dim];
  for (const int64_t wrong : {size + 1, size - 1}) {
    Indices kept = index_range(0, std::min(size, wrong));
    kept.resize(wrong, 0);
    if (wrong > 1)
      add_malformed(calls, c, [&](Case& m) { m.at(name) = take(m.at(name), dim, kept); });
  }
}

void add_attention_mistakes(std::vector<Case>& calls, const Case& c) {
  add_resized(calls, c, "v", c.packed() ? 0 : 2);
  add_resized(calls, c, "k", c.at("k").shape.size() - 1);
  add_resized(calls, c, "key_mask", 1);
  if (c.packed()) {
    add_malformed(calls, c, [](Case& m) { m.params.cu_seqlens_k.back() = m.at("k").shape[0] + 1; });
    add_malformed(calls, c, [](Case& m) {
      Indices& ends = m.params.cu_seqlens_q;
      ends.back() = ends[ends.size() - 2] - 1;
    });
  }
  if (!c.params.seqused_k.empty()) {
    add_malformed(calls, c,
                  [](Case& m) { m.params.seqused_k[0] = std::ssize(m.at("k").values) + 1; });
  }
  if (c.paged() && c.params.seqused_k[0] > 0) {
    add_malformed(calls, c, [](Case& m) { m.params.page_table[0][0] = m.at("k").shape[0]; });
  }
}

}  // namespace

std::optional<Case> with_hidden_values_spoiled(const Case& c, bool with_nan) {
  if (c.op != Op::attention && c.op != Op::softmax) return std::nullopt;
  Case result = c;
  if (!(c.op == Op::attention ? spoil_attention(result, with_nan)
                              : spoil_softmax(result, with_nan)))
    return std::nullopt;
  store_broadcast_tensors(result);
  return result;
}

std::optional<Entry> pick_entry(const Case& c, bool last, bool with_nan) {
  const Axis axis = axes_of(c).front();
  if (axis.size < 2 || axis.name == "width") return std::nullopt;
  const Indices index{last ? axis.size - 1 : 0};
  Entry entry{keep(forward_only(c), axes_of(forward_only(c)).front(), index), {}, forward_only(c)};
  const Case all = numbered(c);
  const Case own = keep(all, axes_of(all).front(), index);
  for (const float bits : own.at("grad_out").values)
    entry.out.push_back(std::bit_cast<uint32_t>(bits));
  for (const Input& input : schema_of(c.op).inputs) {
    if (input.role != Role::data) continue;
    const std::string name(input.name);
    std::vector<bool> in_use(c.at(name).values.size());
    for (const float bits : own.at(name).values) in_use[std::bit_cast<uint32_t>(bits)] = true;
    spoil(entry.crowded, name, in_use, 1, with_nan);
  }
  store_broadcast_tensors(entry.crowded);
  return entry;
}

std::optional<Infected> with_live_nan(const Case& c) {
  int64_t input = std::ssize(main_input(c).values) - 1;
  int64_t output = input;
  if (c.op == Op::attention) {
    const AttentionMask mask(c);
    input = -1;
    mask.for_each_query([&](const Query& query) {
      if (mask.first_key(query) < 0) return;
      input = mask.query_row(query) * mask.shape().head_dim;
      output = mask.query_row(query) * mask.shape().value_dim;
    });
  } else if (c.op == Op::softmax) {
    for (const std::vector<bool> live = live_logits(c); input >= 0 && !live[input];)
      output = --input;
  }
  // With a scale of 0, BLAS does not read its operands at all, and that is no fault.
  if (input < 0 || c.params.scale == 0.0F) return std::nullopt;
  Infected result{forward_only(c), output};
  result.c.at(std::string(schema_of(c.op).inputs.front().name)).values[input] = NAN;
  store_broadcast_tensors(result.c);
  return result;
}

Case with_other_layout(Case c) {
  const bool contiguous = std::ranges::all_of(
      c.tensors, [](const auto& entry) { return entry.second.strides.empty(); });
  for (auto& [name, tensor] : c.tensors) {
    Shape padded = tensor.shape;
    padded.back() += 8;
    tensor.strides = contiguous && padded.size() > 1 ? contiguous_strides(padded) : Shape{};
  }
  return c;
}

Case lookalike(const Domain& domain, Case c) {
  const auto change = [&](const std::function<void(Case&)>& edit) {
    Case changed = c;
    edit(changed);
    if (domain.admits(changed)) c = std::move(changed);
  };
  change([](Case& e) { e = with_other_layout(e); });
  change([](Case& e) {
    for (auto& [name, tensor] : e.tensors) std::ranges::reverse(tensor.values);
  });
  if (c.op == Op::attention) {
    change([](Case& e) { e.params.scale = scale_of(e) / 2; });
    change([](Case& e) {
      e.params.causal = e.params.causal == Causal::none ? Causal::top_left : Causal::none;
    });
  } else if (c.op == Op::softmax) {
    change([](Case& e) { e.params.log = !e.params.log; });
  } else {
    change([](Case& e) { e.params.eps = e.params.eps < 0.01F ? 0.1F : 0.001F; });
  }
  return c;
}

std::vector<Case> malformed_calls(const Case& c) {
  std::vector<Case> calls;
  // With nothing to compute, a library may return before it looks.
  if (std::ranges::any_of(c.tensors, [](const auto& entry) { return entry.second.values.empty(); }))
    return calls;
  if (c.op == Op::attention) {
    add_attention_mistakes(calls, c);
  } else if (c.op != Op::softmax) {
    for (const char* name : {"weight", "bias", "residual"}) add_resized(calls, c, name, 0);
  }
  if (c.has("mask")) add_resized(calls, c, "mask", c.at("mask").shape.size() - 1);
  if (c.op == Op::group_norm)
    add_malformed(calls, c, [](Case& m) { m.params.groups = m.at("x").shape[1] + 1; });
  return calls;
}

}  // namespace kernfuzz
