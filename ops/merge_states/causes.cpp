// The causes of a failure that are particular to merge_states.
#include <algorithm>
#include <numbers>
#include "fuzz/explain/readings.hpp"
#include "ops/merge_states/hooks.hpp"
#include "ops/shared/quantize.hpp"
#include "ops/shared/scores.hpp"

namespace kernfuzz {
namespace {

double greatest_lse_of_wrong_row(const Lab& lab) {
  const Case& c = lab.smallest();
  const Rows rows = split_rows(c);
  if (rows.count == 0) return 0;
  const std::string& output = lab.symptom().output;
  const int64_t width = output == "out" || output == "grad_parts" ? c.at("parts").shape.back() : 1;
  const int64_t element = lab.wrong().empty() ? 0 : lab.wrong().front();
  return greatest_live(c.at("part_lse"), rows, live_parts(c), element / width % rows.count);
}

void centre_lses(Case& c) {
  store_broadcast_tensors(c);
  centre_rows(c.at("part_lse"), split_rows(c), live_parts(c));
}

MaybeCause wrong_lse_maximum(const Lab& lab) {
  const auto merged = [](const Case& c) { return run_oracle(c, {}).outputs.at("lse").value; };
  return wrong_maximum(lab, {greatest_lse_of_wrong_row, centre_lses, {"part_lse"}, merged});
}

MaybeCause empty_first_part(const Lab& lab) {
  if (!is_non_finite(lab) || !lab.cured_without("first_part_empty")) return std::nullopt;
  return Cause{
      "masked_tile",
      "the running merge takes exp(-inf - -inf) while a row has had only empty parts: with a live "
      "first part it is right. Let the running maximum count as 0 while it is -inf."};
}

/// A reading in which each live part has another LSE.
Reading as_other_lse(std::string id, std::string text, std::string advice, float (*other)(float)) {
  return as_other_case(std::move(id), std::move(text), std::move(advice), [other](Case& e) {
    for (float& lse : e.at("part_lse").values) lse = lse == -INFINITY ? lse : other(lse);
  });
}

Readings merge_readings(const Declaration& /*declaration*/, const Case& c) {
  Readings readings{as_other_lse("lse_base", "it takes part_lse to be in base 2",
                                 "Multiply it by log2(e) in the adapter.",
                                 [](float lse) { return lse * std::numbers::ln2_v<float>; }),
                    as_other_lse("unweighted", "it gives every live part the same weight", "",
                                 [](float /*lse*/) { return 0.0F; })};
  add_quantize_readings(c, readings);
  return readings;
}

std::vector<Case> more_splits(const Case& c) {
  return {resized(c, "splits", split_rows(c).width + 2)};
}

}  // namespace

const Causes* merge_causes() {
  static const Causes hooks{.of_call = {clamped_nan},
                            .exact = {unsaturated_code, empty_first_part},
                            .last = {wrong_lse_maximum},
                            .readings = merge_readings,
                            .larger_cases = more_splits};
  return &hooks;
}

}  // namespace kernfuzz
