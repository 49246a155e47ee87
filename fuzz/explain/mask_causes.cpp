#include <fmt/format.h>

#include "core/cases/row_shape.hpp"
#include "fuzz/explain/causes.hpp"

namespace kernfuzz {
namespace {

bool is_non_finite(const Lab& lab) { return lab.symptom().check == Check::non_finite; }

/// The rows of k and v that a query may not see: those of other sequences, or else of its own.
std::vector<bool> hidden_rows(const Case& c, const AttentionMask& mask, const Query& query,
                              bool own) {
  std::vector<bool> hidden(c.at("v").values.size() / mask.shape().value_dim);
  const KeyRange band = mask.band(query);
  const int64_t stored = c.packed() || c.paged() ? query.sequence.keys : mask.shape().keys;
  if (!own && c.packed()) hidden.flip();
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

const char* const kFiniteMask =
    "a finite number stands in for -inf, so masked entries get weight when nothing in the row is "
    "far "
    "above it. Use -inf, and give an empty row zeros.";

}  // namespace

bool has_wrong_values(const Lab& lab) {
  return !lab.wrong().empty() && lab.symptom().check != Check::unwritten;
}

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

MaybeCause other_empty_lse(const Lab& lab) {
  if (lab.symptom().output != "lse" || !has_wrong_values(lab) || !lab.holds("empty_row"))
    return std::nullopt;
  const float value = lab.trial()->output("lse")->values[lab.wrong().front()];
  const bool is_a_convention = value == 0 || std::isinf(value);
  if (!is_a_convention || !lab.passes_if([&](Declaration& d) { d.conventions.empty_lse = value; }))
    return std::nullopt;
  return Cause{
      "empty_lse",
      fmt::format(
          R"(it gives a row with no key an LSE of {}. If that is meant, declare "conventions": {{"empty_lse": {}}}.)",
          value, value == 0 ? "0" : fmt::format("\"{}\"", value))};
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
  if (c.op != Op::attention || !is_non_finite(lab)) return std::nullopt;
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
  if (hidden < kLeastTile || c.packed() || c.paged() || !lab.cured_without("masked_key") ||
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

MaybeCause empty_softmax(const Lab& lab) {
  if (!is_non_finite(lab) || !lab.cured_without("empty_row")) return std::nullopt;
  const auto [runs, failed] = lab.plain_value_runs();
  if (failed < runs) return std::nullopt;
  const std::string& output = lab.symptom().output;
  const bool backward = output != "out" && output != "lse";
  return Cause{"empty_row", fmt::format("0/0 in the softmax of an empty row{}. Give such rows zero "
                                        "weights; a large negative mask value "
                                        "would leak forbidden keys instead.",
                                        backward ? ", which reaches the backward pass" : "")};
}

MaybeCause leaking_key(const Lab& lab) {
  const Case& c = lab.smallest();
  const bool has_symptom = lab.trial()->verdict.find(lab.symptom()) != nullptr;
  if (c.op != Op::attention || !has_symptom || lab.symptom().check == Check::unwritten ||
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
    return Cause{"finite_mask", kFiniteMask};
  return Cause{"mask_leak", "a masked key gets weight: the output moves when its V does."};
}

MaybeCause finite_masked_logit(const Lab& lab) {
  const Case& c = lab.smallest();
  if (c.op != Op::softmax || lab.symptom() != Symptom{Check::mismatch, "out"} ||
      !has_wrong_values(lab))
    return std::nullopt;
  const std::vector<bool> live = live_logits(c);
  const std::vector<float>& out = lab.trial()->output("out")->values;
  const Rows rows = rows_of(c);
  const double even = c.params.log ? -std::log(rows.width) : 1.0 / static_cast<double>(rows.width);
  const auto masked = std::ranges::find_if(lab.wrong(), [&](int64_t i) { return !live[i]; });
  if (masked == lab.wrong().end()) return std::nullopt;
  const bool shows_the_number = c.params.log && out[*masked] <= -kMaskLike;
  // With plain logits beside it, a masked entry has no weight.
  const auto add_live_logit = [](Case& e) {
    e = with_plain_values(resized(e, "width", rows_of(e).width + 1), 0);
    e.params.log = false;
    Tensor& mask = e.tensors["mask"] = filled(DType::boolean, e.at("x").shape, 0);
    for (int64_t row = 0; row < rows_of(e).count; ++row)
      mask.values[rows_of(e).at(row, rows_of(e).width - 1)] = 1;
  };
  const bool spreads_evenly = lab.holds("empty_row") && std::abs(out[*masked] - even) < 0.01;
  if (!(shows_the_number || spreads_evenly || lab.holds("large_values")) ||
      !lab.passes(changed(c, add_live_logit)))
    return std::nullopt;
  return Cause{"finite_mask", kFiniteMask};
}

}  // namespace kernfuzz
