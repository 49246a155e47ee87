// The causes of a failure that are particular to attention.
#include <fmt/format.h>
#include <algorithm>
#include "ops/attention/cache.hpp"
#include "ops/attention/hooks.hpp"
#include "ops/attention/rotation.hpp"
#include "ops/shared/dropout.hpp"
#include "ops/shared/quantize.hpp"
#include "ops/shared/scores.hpp"

namespace kernfuzz {
namespace {

/// The rows of k and v that a query may not see: those of other sequences, or else of its own.
std::vector<bool> hidden_rows(const Case& c, const AttentionMask& mask, const Query& query,
                              bool own) {
  std::vector<bool> hidden(head_rows(c.at("v")));
  const KeyRange band = mask.band(query);
  const int64_t stored = is_ragged(c) ? query.sequence.keys : mask.shape().keys;
  if (!own && is_packed(c)) hidden.flip();
  for (int64_t head = 0; head < mask.shape().kv_heads; ++head) {
    for (int64_t key = 0; key < stored; ++key) {
      const bool sees = key >= band.first && key < band.last && mask.unmasked(query, key);
      hidden[mask.key_row(query.sequence, head, key)] = own && !sees && head == mask.kv_head(query);
    }
  }
  return hidden;
}

/// Whether this element of the output moves when the V of these rows does.
bool depends_on(const Lab& lab, int64_t element, const std::vector<bool>& rows) {
  if (!contains(rows, true)) return false;
  const std::optional<Trial> moved = lab.observe(changed(lab.smallest(), [&](Case& c) {
    store_broadcast_tensors(c);
    Tensor& v = c.at("v");
    for (size_t i = 0; i < v.values.size(); ++i) {
      if (rows[i / v.shape.back()]) v.values[i] = saturate(v.dtype, 2 * std::abs(v.values[i]) + 3);
    }
  }));
  if (!moved || moved->output("out") == nullptr) return false;
  const float before = lab.trial()->output("out")->values[element];
  const float after = moved->output("out")->values[element];
  return std::isfinite(before) && std::isfinite(after) && before != after;
}

/// The query of the first wrong element; of a gradient that sums over queries, the first query with
/// a key. `mask` views the lab's case.
std::optional<Query> wrong_query(const Lab& lab, const AttentionMask& mask) {
  const std::string& output = lab.symptom().output;
  const bool by_query =
      !lab.wrong().empty() && (output == "out" || output == "grad_q" || output == "lse");
  const int64_t width = output == "out" ? mask.shape().value_dim : mask.shape().head_dim;
  std::optional<Query> found;
  mask.for_each_query([&](const Query& query) {
    const bool is_it =
        !by_query ? mask.first_key(query) >= 0
                  : (output == "lse" ? mask.lse_index(query) == lab.wrong().front()
                                     : mask.query_row(query) == lab.wrong().front() / width);
    if (is_it && !found) found = query;
  });
  return found;
}

void centre_scores(Case& c) {
  store_broadcast_tensors(c);
  const AttentionMask mask(c);
  std::optional<Query> first;
  mask.for_each_query([&](const Query& query) {
    if (!first && mask.first_key(query) >= 0) first = query;
  });
  if (!first) return;
  const int64_t key = mask.first_key(*first);
  const double level = mask.bias(*first, key);
  Tensor& k = c.at("k");
  const int64_t width = k.shape.back();
  const auto own =
      k.values.begin() + mask.key_row(first->sequence, mask.kv_head(*first), key) * width;
  const std::vector<float> centre(own, own + width);
  for (int64_t i = 0; i < std::ssize(k.values); ++i)
    k.values[i] = saturate(k.dtype, static_cast<double>(k.values[i]) - centre[i % width]);
  if (c.has("bias")) {
    for (float& value : c.at("bias").values)
      value = std::isinf(value) ? value : saturate(c.at("bias").dtype, value - level);
  }
  if (c.has("alibi_slopes")) std::ranges::fill(c.at("alibi_slopes").values, 0.0F);
}

void reverse_keys(Case& c) {
  const std::vector<Axis> axes = axes_of(c);
  const Axis& keys = *std::ranges::find(axes, "keys", &Axis::name);
  Indices order = index_range(0, keys.size);
  std::ranges::reverse(order);
  for (const AxisUse& use : keys.uses) c.at(use.tensor) = take(c.at(use.tensor), use.dim, order);
}

bool has_keyless_sequence(const Case& c) {
  const AttentionMask mask(c);
  return std::ranges::any_of(mask.sequences(), [](const Sequence& s) { return s.keys == 0; });
}

MaybeCause unwritten_tokens(const Lab& lab) {
  if (lab.symptom().check != Check::unwritten) return std::nullopt;
  if (lab.cured_without("spare_tokens")) {
    const bool declarable =
        lab.passes_if([](Declaration& d) { d.conventions.spare_tokens = SpareTokens::untouched; });
    if (declarable) {
      return Cause{
          "spare_tokens",
          "nothing writes the tokens past the last cu_seqlens entry. Zero them, or refuse such a "
          R"(call; if callers must do that, declare "conventions": {"spare_tokens": "untouched"} )"
          "(--declare conventions.spare_tokens=untouched)."};
    }
  }
  const bool keyless = has_keyless_sequence(lab.smallest()) && lab.cured_without("empty_row");
  if (!keyless && !lab.cured_without("empty_segment") && !lab.cured_without("zero_size"))
    return std::nullopt;
  return Cause{
      "empty_segment",
      "a sequence with no queries or no keys is skipped, though its other side still has results "
      "to write. They should be zero."};
}

MaybeCause mask_before_scale(const Lab& lab) {
  if (!is_non_finite(lab) || !lab.cured_without("nonpositive_scale") ||
      !lab.cured_without("masked_key"))
    return std::nullopt;
  return Cause{"mask_before_scale",
               "scores are masked and then scaled, which turns -inf into NaN or +inf: it takes "
               "both a masked key and "
               "a scale of 0 or less. Scale first."};
}

MaybeCause masked_tile(const Lab& lab) {
  const Case& c = lab.smallest();
  if (!is_non_finite(lab)) return std::nullopt;
  const AttentionMask mask(c);
  const std::optional<Query> query = wrong_query(lab, mask);
  if (!query) return std::nullopt;
  const int64_t first = mask.first_key(*query);
  const int64_t hidden = first < 0 ? query->sequence.keys : first;
  constexpr int64_t kLeastTile = 8;
  // A short row that starts masked, or is empty, must be right.
  const auto shorten = [&](Case& e) {
    e = keep(e, "keys", index_range(hidden - 1, std::min(hidden + 1, mask.shape().keys)));
  };
  if (hidden < kLeastTile || is_ragged(c) || !lab.cured_without("masked_key") ||
      !lab.passes(changed(c, shorten)))
    return std::nullopt;
  return Cause{
      "masked_tile",
      fmt::format(
          "the online softmax takes exp(-inf - -inf) while a row has had only masked tiles: its "
          "first {} keys are masked, "
          "and with one such key it is right. Let the running maximum count as 0 while it is -inf.",
          hidden)};
}

MaybeCause leaking_key(const Lab& lab) {
  const Case& c = lab.smallest();
  const bool has_symptom = lab.trial()->verdict.find(lab.symptom()) != nullptr;
  if (!has_symptom || lab.symptom().check == Check::unwritten ||
      lab.trial()->output("out") == nullptr || lab.trial()->output("out")->values.empty())
    return std::nullopt;
  const AttentionMask mask(c);
  const std::optional<Query> query = wrong_query(lab, mask);
  if (!query) return std::nullopt;
  // The bound of a row can be too wide to show a leak that the LSE or a gradient does show.
  const int64_t element = lab.symptom().output == "out" && has_wrong_values(lab)
                              ? lab.wrong().front()
                              : mask.query_row(*query) * mask.shape().value_dim;
  if (depends_on(lab, element, hidden_rows(c, mask, *query, false))) {
    return Cause{"segment_leak",
                 "a query sees tokens outside its own segment: its output moves when their V does. "
                 "The end of a segment is "
                 "exclusive, and a tile must stop there."};
  }
  if (!depends_on(lab, element, hidden_rows(c, mask, *query, true))) return std::nullopt;
  if (lab.cured_without("softcap"))
    return Cause{"softcap_order",
                 "the softcap comes after the mask and turns -inf into -softcap: a masked key gets "
                 "weight, but only with a softcap."};
  if (mask.first_key(*query) >= 0 && lab.passes(changed(c, centre_scores)))
    return finite_mask_cause();
  return Cause{"mask_leak", "a masked key gets weight: the output moves when its V does."};
}

MaybeCause running_maximum(const Lab& lab) {
  const Case& c = lab.smallest();
  if (lab.symptom() != Symptom{Check::mismatch, "out"} || is_ragged(c) || lab.holds("masked_key") ||
      c.has("alibi_slopes") || is_rotated(c) || attention_shape(c).keys < 3) {
    return std::nullopt;
  }
  const auto level_scores = [](Case& e) {
    std::ranges::fill(e.at("q").values, 0.0F);
    drop_tensor(e, "bias");
  };
  // Rounding depends on the order too, but it is small, and goes away in FP32.
  const Failure* failure = lab.trial()->verdict.find(lab.symptom());
  const bool may_be_rounding =
      contains(lab.declared().dtypes, DType::fp32)
          ? lab.cured_without("16_bit")
          : failure == nullptr ||
                static_cast<double>(attention_shape(c).keys) * unit_roundoff(c.dtype) >
                    failure->error;
  if (may_be_rounding || !lab.passes(changed(c, reverse_keys)) ||
      !lab.passes(changed(c, level_scores)) ||
      !lab.passes(changed(with_plain_values(c, 1), level_scores)))
    return std::nullopt;
  return Cause{"running_maximum",
               "what has been summed is not rescaled when the running maximum moves: the same keys "
               "are right in the "
               "reverse order, and so are equal scores."};
}

std::vector<double> lse_of_each_query(const Case& c) {
  const AttentionMask mask(c);
  const std::vector<double> lse = run_oracle(c, {}).outputs.at("lse").value;
  std::vector<double> by_row(lse.size());
  mask.for_each_query(
      [&](const Query& query) { by_row[mask.query_row(query)] = lse[mask.lse_index(query)]; });
  return by_row;
}

double lse_of_wrong_row(const Lab& lab) {
  const AttentionMask mask(lab.smallest());
  const std::optional<Query> query = wrong_query(lab, mask);
  return query ? lse_of_each_query(lab.trial()->called)[mask.query_row(*query)] : 0;
}

MaybeCause wrong_score_maximum(const Lab& lab) {
  return wrong_maximum(
      lab, {lse_of_wrong_row, centre_scores, {"k", "bias", "alibi_slopes"}, lse_of_each_query});
}

std::vector<Case> longer_sequences(const Case& c) {
  if (is_ragged(c)) return {};
  const AttentionShape shape = attention_shape(c);
  const Case longer = resized(c, "keys", shape.keys + 2);
  return {longer, resized(longer, "queries", shape.queries + 2)};
}

}  // namespace

const Causes* attention_causes() {
  static const Causes hooks{
      .of_call = {clamped_nan, unfair_mask, narrow_page_offset, unwritten_tokens},
      .exact = {unsaturated_code, other_backward_mask, mask_before_scale, masked_tile,
                misplaced_keys, other_sequence},
      .before_tail = {leaking_key},
      .last = {wrong_score_maximum, running_maximum},
      .readings = attention_readings,
      .larger_cases = longer_sequences,
      .mask_remarks = attention_mask_remarks};
  return &hooks;
}

}  // namespace kernfuzz
