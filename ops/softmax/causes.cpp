// The causes of a failure that are particular to softmax.
#include <algorithm>
#include "ops/shared/causal.hpp"
#include "ops/shared/scores.hpp"
#include "ops/softmax/hooks.hpp"

namespace kernfuzz {
namespace {

MaybeCause finite_masked_logit(const Lab& lab) {
  const Case& c = lab.smallest();
  if (lab.symptom() != Symptom{Check::mismatch, "out"} || !has_wrong_values(lab))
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
    e.params.causal = Causal::none;
    Tensor& mask = e.tensors["mask"] = filled(DType::boolean, e.at("x").shape, 0);
    for (int64_t row = 0; row < rows_of(e).count; ++row)
      mask.values[rows_of(e).at(row, rows_of(e).width - 1)] = 1;
  };
  const bool spreads_evenly = lab.holds("empty_row") && std::abs(out[*masked] - even) < 0.01;
  if (!(shows_the_number || spreads_evenly || lab.holds("large_values")) ||
      !lab.passes(changed(c, add_live_logit)))
    return std::nullopt;
  return finite_mask_cause();
}

double greatest_logit_of_wrong_row(const Lab& lab) {
  const Case& c = lab.smallest();
  const Rows rows = softmax_rows(c);
  const int64_t i = lab.wrong().empty() ? 0 : lab.wrong().front();
  if (rows.count == 0) return 0;
  return greatest_live(c.at("x"), rows, live_logits(c),
                       i / (rows.width * rows.step) * rows.step + i % rows.step);
}

void centre_logits(Case& c) {
  store_broadcast_tensors(c);
  centre_rows(c.at("x"), softmax_rows(c), live_logits(c));
}

MaybeCause wrong_logit_maximum(const Lab& lab) {
  return wrong_maximum(lab, {greatest_logit_of_wrong_row, centre_logits, {"x"}});
}

std::vector<Case> larger_matrices(const Case& c) {
  if (c.params.causal == Causal::none) return {};
  const Case wider = resized(c, "width", rows_of(c).width + 3);
  return {wider, resized(wider, "queries", size_of(axes_of(c), "queries") + 1)};
}

Readings softmax_readings(const Declaration& /*declaration*/, const Case& c) {
  return c.params.causal != Causal::none ? Readings{as_other_alignment(c)} : Readings{};
}

}  // namespace

const Causes* softmax_causes() {
  static const Causes hooks{.before_tail = {finite_masked_logit},
                            .last = {wrong_logit_maximum},
                            .readings = softmax_readings,
                            .larger_cases = larger_matrices};
  return &hooks;
}

}  // namespace kernfuzz
