#include <fmt/format.h>

#include "core/cases/schema.hpp"
#include "fuzz/explain/causes.hpp"
#include "oracles/dropout.hpp"
#include "properties/check/bias.hpp"

namespace kernfuzz {
namespace {

/// The greatest error of the symptom's output; empty if the case was not run.
std::optional<double> greatest_error(const Lab& lab, const Case& c) {
  const std::optional<Trial> trial = lab.observe(c);
  const std::string& name = lab.symptom().output;
  if (!trial || trial->output(name) == nullptr) return std::nullopt;
  const Case drawn = with_kernel_mask(trial->called, trial->reply.results.outputs);
  const std::vector<double> right = run_oracle(drawn, {}).outputs.at(name).value;
  double greatest = 0;
  for (size_t i = 0; i < right.size(); ++i) {
    const double error = std::abs(trial->output(name)->values[i] - right[i]);
    if (std::isfinite(right[i]))
      greatest = std::isnan(error) ? INFINITY : std::max(greatest, error);
  }
  return greatest;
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
  // A greater error that passes is only the rounding of the result itself.
  if (*theirs > *own && !lab.fails(twin)) return std::nullopt;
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

MaybeCause truncated_output(const Lab& lab) {
  const std::string& name = lab.symptom().output;
  const std::optional<Case> probe = bias_probe(lab.domain(), lab.smallest());
  const std::optional<Trial> trial =
      probe ? lab.observe(with_plain_values(*probe, 1)) : std::nullopt;
  if (!trial || trial->output(name) == nullptr) return std::nullopt;
  const Tensor& result = *trial->output(name);
  const std::vector<double> right =
      expected_of(trial->called, lab.declared(), trial->reply.results).outputs.at(name).value;
  int64_t rounded_up = 0;
  int64_t truncated = 0;
  int64_t others = 0;
  for (size_t i = 0; i < right.size(); ++i) {
    const double step = ulp(result.dtype, right[i]);
    const double toward_zero = std::trunc(right[i] / step) * step;
    if (!std::isfinite(right[i])) continue;
    others += result.values[i] != toward_zero ? 1 : 0;
    if (toward_zero == round_to(result.dtype, right[i])) continue;
    ++rounded_up;
    truncated += result.values[i] == toward_zero ? 1 : 0;
  }
  // The kernel's FP32 value may lie on the other side of a step.
  if (rounded_up < 16 || 20 * others > rounded_up) return std::nullopt;
  return Cause{"truncation",
               fmt::format("{} is truncated to {}, not rounded: so are {} of the {} elements on "
                           "which the two differ. Round to nearest.",
                           name, name_of(result.dtype), truncated, rounded_up)};
}

MaybeCause other_empty_lse(const Lab& lab) {
  const std::string& output = lab.symptom().output;
  const Output* lse = lab.declared().lse();
  if (lse == nullptr || output != lse->name || !has_wrong_values(lab) || !lab.holds("empty_row"))
    return std::nullopt;
  const float value = lab.trial()->output(output)->values[lab.wrong().front()];
  const bool is_a_convention = value == 0 || std::isinf(value);
  if (!is_a_convention || !lab.passes_if([&](Declaration& d) { d.conventions.empty_lse = value; }))
    return std::nullopt;
  return Cause{
      "empty_lse",
      fmt::format(
          R"(it gives a row with no key an LSE of {0}. If that is meant, declare "conventions": {{"empty_lse": {1}}} )"
          "(--declare conventions.empty_lse={0}).",
          value, value == 0 ? "0" : fmt::format("\"{}\"", value))};
}

MaybeCause nan_in_empty_row(const Lab& lab) {
  if (!is_non_finite(lab) || !lab.cured_without("empty_row")) return std::nullopt;
  const auto [runs, failed] = lab.plain_value_runs();
  if (failed < runs) return std::nullopt;
  const bool backward = find_output(lab.smallest().op, lab.symptom().output) == nullptr;
  return Cause{"empty_row", fmt::format("0/0 in the softmax of an empty row{}. Give such rows zero "
                                        "weights; a large negative mask value "
                                        "would leak forbidden keys instead.",
                                        backward ? ", which reaches the backward pass" : "")};
}

}  // namespace kernfuzz
