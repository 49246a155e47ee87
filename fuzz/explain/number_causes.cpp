#include <fmt/format.h>

#include "core/cases/row_shape.hpp"
#include "fuzz/explain/causes.hpp"
#include "fuzz/explain/readings.hpp"

namespace kernfuzz {
namespace {

// exp of this is still far from either end of FP32.
constexpr double kFarFromZero = 16;

/// The greatest error of the symptom's output; empty if the case was not run.
std::optional<double> greatest_error(const Lab& lab, const Case& c) {
  const std::optional<Trial> trial = lab.observe(c);
  const std::string& name = lab.symptom().output;
  if (!trial || trial->output(name) == nullptr) return std::nullopt;
  const std::vector<double> right = run_oracle(trial->called, {}).outputs.at(name).value;
  double greatest = 0;
  for (size_t i = 0; i < right.size(); ++i) {
    const double error = std::abs(trial->output(name)->values[i] - right[i]);
    if (std::isfinite(right[i]))
      greatest = std::isnan(error) ? INFINITY : std::max(greatest, error);
  }
  return greatest;
}

/// The LSE of the row that is wrong, which says where its greatest score lies.
double level_of_wrong_row(const Lab& lab) {
  const Case& c = lab.smallest();
  if (c.op == Op::attention) {
    const AttentionMask mask(c);
    const std::optional<Query> query = wrong_query(lab, mask);
    return query
               ? run_oracle(lab.trial()->called, {}).outputs.at("lse").value[mask.lse_index(*query)]
               : 0;
  }
  const Rows rows = rows_of(c);
  const std::vector<bool> live = live_logits(c);
  const int64_t i = lab.wrong().empty() ? 0 : lab.wrong().front();
  const int64_t row = i / (rows.width * rows.step) * rows.step + i % rows.step;
  double top = -INFINITY;
  for (int64_t j = 0; j < rows.width; ++j) {
    if (live[rows.at(row, j)]) top = std::max<double>(top, c.at("x").values[rows.at(row, j)]);
  }
  return top;
}

/// Puts every row's scores as far above zero as they were below it, or the other way round.
void mirror_scores(Case& c) {
  for (const char* name : {"x", "k", "bias", "alibi_slopes"}) {
    if (!c.has(name)) continue;
    for (float& value : c.at(name).values) value = std::isinf(value) ? value : -value;
  }
}

void centre_rows(Tensor& tensor, const Rows& rows, const std::vector<bool>& live) {
  for (int64_t row = 0; row < rows.count; ++row) {
    float top = -INFINITY;
    for (int64_t j = 0; j < rows.width; ++j) {
      if (live[rows.at(row, j)]) top = std::max(top, tensor.values[rows.at(row, j)]);
    }
    for (int64_t j = 0; j < rows.width && std::isfinite(top); ++j) {
      float& value = tensor.values[rows.at(row, j)];
      if (std::isfinite(value)) value = saturate(tensor.dtype, static_cast<double>(value) - top);
    }
  }
}

void reverse_keys(Case& c) {
  const std::vector<Axis> axes = axes_of(c);
  const Axis& keys = *std::ranges::find(axes, "keys", &Axis::name);
  Indices order = index_range(0, keys.size);
  std::ranges::reverse(order);
  for (const AxisUse& use : keys.uses) c.at(use.tensor) = take(c.at(use.tensor), use.dim, order);
}

/// Whether the case passes once its FP32 tensors lose the low bits that its own dtype lacks.
bool needs_low_bits(const Lab& lab) {
  constexpr double kCloseEnough = 0x1p-7;
  return lab.holds("mixed_dtypes") && lab.cured_by([](Case& c) {
    for (auto& [name, tensor] : c.tensors) {
      for (float& value : tensor.values) {
        const float rounded = round_to(c.dtype, value);
        if (std::abs(rounded - value) <= kCloseEnough * std::abs(value)) value = rounded;
      }
    }
  });
}

}  // namespace

void centre_scores(Case& c) {
  store_broadcast_tensors(c);
  if (c.op == Op::softmax) {
    centre_rows(c.at("x"), rows_of(c), live_logits(c));
    return;
  }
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

MaybeCause narrow_intermediate(const Lab& lab) {
  const Case& c = lab.smallest();
  if (lab.wrong().empty() && lab.symptom().check != Check::weights_sum_to_one) return std::nullopt;
  if (lab.symptom().check == Check::unwritten || !lab.cured_without("16_bit")) return std::nullopt;
  // A slip in the logic would err alike in both 16-bit dtypes. Rounding does not: they differ by
  // three bits.
  const DType other = c.dtype == DType::bf16 ? DType::fp16 : DType::bf16;
  const Case twin = changed(c, [&](Case& e) { change_dtype(e, other); });
  const std::optional<double> own = greatest_error(lab, c);
  const std::optional<double> theirs = greatest_error(lab, twin);
  if (!own || !theirs || (*own <= 2 * *theirs && *theirs <= 2 * *own)) return std::nullopt;
  // FP16 can be the worse of the two only for its range.
  const bool fp16_is_worse = (c.dtype == DType::fp16) == (*own > *theirs);
  if (fp16_is_worse && needs_low_bits(lab)) return std::nullopt;
  const std::string& output = lab.symptom().output;
  const bool only_backward = output.starts_with("grad_");
  return Cause{
      "narrow",
      fmt::format("{} is kept in 16 bits: the same values are right in FP32, and the error in {} "
                  "is {}. Keep it in FP32.",
                  only_backward
                      ? fmt::format("a sum behind {}, or a statistic saved for it,", output)
                      : "a sum or an intermediate result",
                  name_of(other), *theirs < *own ? "far smaller" : "far larger")};
}

MaybeCause one_pass_variance(const Lab& lab) {
  const Case& c = lab.smallest();
  if ((c.op != Op::layer_norm && c.op != Op::group_norm) || !has_wrong_values(lab) ||
      !lab.holds("offset_row"))
    return std::nullopt;
  const std::optional<Case> centred =
      lab.domain().without(c, *lab.domain().condition("offset_row"));
  if (!centred || !lab.passes(*centred)) return std::nullopt;
  const Trial& trial = *lab.trial();
  if (trial.verdict.failures.front().symptom.output != "out" ||
      !fits_one_pass_variance(trial.called, lab.declared().precision, *trial.output("out"))) {
    return std::nullopt;
  }
  return Cause{
      "one_pass_variance",
      "the variance is taken as E[x^2] - mean^2: it is off by about the rounding of mean^2, and "
      "the row is right once "
      "its mean is taken out. Subtract the mean before squaring; clamping at 0 only hides it."};
}

MaybeCause wrong_maximum(const Lab& lab) {
  const Case& c = lab.smallest();
  if ((c.op != Op::attention && c.op != Op::softmax) || lab.trial() == nullptr ||
      lab.trial()->reply.fatal || lab.trial()->verdict.find(lab.symptom()) == nullptr ||
      lab.symptom().check == Check::unwritten) {
    return std::nullopt;
  }
  const double level = level_of_wrong_row(lab);
  if (!std::isfinite(level) || std::abs(level) < kFarFromZero ||
      !lab.passes(changed(c, centre_scores)))
    return std::nullopt;
  const std::string evidence = fmt::format(
      "The row's scores lie near {:.3g}, and it is right once they are shifted to 0", level);
  const Case mirrored = changed(c, mirror_scores);
  if (level < 0 && lab.passes(mirrored))
    return Cause{"maximum_from_zero", fmt::format("the row's maximum starts at 0, not -inf, so "
                                                  "every exp underflows. {}, or as far above it.",
                                                  evidence)};
  const bool forward_is_right =
      lab.trial()->verdict.failures.front().symptom.output.starts_with("grad_");
  if (!lab.fails(mirrored)) return std::nullopt;
  if (forward_is_right && c.op == Op::attention) {
    return Cause{"saved_lse", fmt::format("the backward pass rebuilds the weights from one saved "
                                          "LSE, in which a huge maximum swallows log(sum). {}. "
                                          "Save the maximum and the sum apart.",
                                          evidence)};
  }
  return Cause{"maximum_not_cancelled",
               fmt::format("the row's maximum is not subtracted, or not exactly, before exp. {}.",
                           evidence)};
}

MaybeCause running_maximum(const Lab& lab) {
  const Case& c = lab.smallest();
  if (c.op != Op::attention || lab.symptom() != Symptom{Check::mismatch, "out"} || c.packed() ||
      c.paged() || lab.holds("masked_key") || c.has("alibi_slopes") ||
      attention_shape(c).keys < 3) {
    return std::nullopt;
  }
  const auto level_scores = [](Case& e) {
    std::ranges::fill(e.at("q").values, 0.0F);
    drop_tensor(e, "bias");
  };
  // Rounding depends on the order too, but goes away in FP32.
  if (lab.cured_without("16_bit") || !lab.passes(changed(c, reverse_keys)) ||
      !lab.passes(changed(with_plain_values(c, 1), level_scores)))
    return std::nullopt;
  return Cause{"running_maximum",
               "what has been summed is not rescaled when the running maximum moves: the same keys "
               "are right in the "
               "reverse order, and so are equal scores."};
}

}  // namespace kernfuzz
