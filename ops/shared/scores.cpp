#include "ops/shared/scores.hpp"
#include <fmt/format.h>
#include <algorithm>
#include <numbers>
#include "core/cases/schema.hpp"

namespace kernfuzz {
namespace {

// exp of this is still far from either end of FP32.
constexpr double kFarFromZero = 16;

Case negated(Case c, const Words& names) {
  for (auto& [name, tensor] : c.tensors) {
    if (!contains(names, name)) continue;
    for (float& value : tensor.values) value = std::isinf(value) ? value : -value;
  }
  return c;
}

// An LSE that is off by e scales a row's weights by exp(-e), and every gradient is linear in both
// those weights and the row's grad_out.
bool fits_rounded_lse(const Lab& lab, const std::vector<double>& lses) {
  const Trial& trial = *lab.trial();
  const auto fits = [&](DType saved_in, double unit) {
    Case c = trial.called;
    store_broadcast_tensors(c);
    std::vector<float>& gradient = c.at("grad_out").values;
    for (size_t i = 0; i < gradient.size(); ++i) {
      const double lse = lses[i / (gradient.size() / lses.size())];
      if (std::isfinite(lse))
        gradient[i] *= static_cast<float>(std::exp(lse - round_to(saved_in, lse * unit) / unit));
    }
    const Results& results = trial.reply.results;
    return judge(trial.called, lab.declared(), results, expected_of(c, lab.declared(), results))
               .find(lab.symptom()) == nullptr;
  };
  return std::ranges::any_of(std::array{DType::fp32, trial.called.dtype}, [&](DType dtype) {
    return fits(dtype, 1) || fits(dtype, std::numbers::log2e);
  });
}

}  // namespace

MaybeCause wrong_maximum(const Lab& lab, const ScoreShifts& shifts) {
  const Case& c = lab.smallest();
  if (lab.trial() == nullptr || lab.trial()->reply.fatal ||
      lab.trial()->verdict.find(lab.symptom()) == nullptr ||
      lab.symptom().check == Check::unwritten) {
    return std::nullopt;
  }
  const double level = shifts.level_of_wrong_row(lab);
  if (!std::isfinite(level) || std::abs(level) < kFarFromZero ||
      !lab.passes(changed(c, shifts.centre)))
    return std::nullopt;
  const std::string evidence = fmt::format(
      "The row's scores lie near {:.3g}, and it is right once they are shifted to 0", level);
  const Case mirrored = negated(c, shifts.mirrored);
  const bool forward_is_right =
      lab.trial()->verdict.failures.front().symptom.output.starts_with("grad_");
  // Only the forward pass takes a maximum.
  if (level < 0 && !forward_is_right && lab.passes(mirrored))
    return Cause{"maximum_from_zero", fmt::format("the row's maximum starts at 0, not -inf, so "
                                                  "every exp underflows. {}, or as far above it.",
                                                  evidence)};
  if (!lab.fails(mirrored)) return std::nullopt;
  if (forward_is_right && shifts.saved_lses != nullptr) {
    if (!fits_rounded_lse(lab, shifts.saved_lses(lab.trial()->called))) return std::nullopt;
    return Cause{"saved_lse", fmt::format("the backward pass rebuilds the weights from one saved "
                                          "LSE, in which a huge maximum swallows log(sum). {}. "
                                          "Save the maximum and the sum apart.",
                                          evidence)};
  }
  return Cause{"maximum_not_cancelled",
               fmt::format("the row's maximum is not subtracted, or not exactly, before exp. {}.",
                           evidence)};
}

float greatest_live(const Tensor& tensor, const Rows& rows, const std::vector<bool>& live,
                    int64_t row) {
  float top = -INFINITY;
  for (int64_t j = 0; j < rows.width; ++j) {
    if (live[rows.at(row, j)]) top = std::max(top, tensor.values[rows.at(row, j)]);
  }
  return top;
}

void centre_rows(Tensor& tensor, const Rows& rows, const std::vector<bool>& live) {
  for (int64_t row = 0; row < rows.count; ++row) {
    const float top = greatest_live(tensor, rows, live, row);
    for (int64_t j = 0; j < rows.width && std::isfinite(top); ++j) {
      float& value = tensor.values[rows.at(row, j)];
      if (std::isfinite(value)) value = saturate(tensor.dtype, static_cast<double>(value) - top);
    }
  }
}

}  // namespace kernfuzz
