// Conditions on a norm case.
#include <cmath>
#include "ops/norm/hooks.hpp"
#include "ops/norm/quantize.hpp"
#include "ops/norm/stages.hpp"

namespace kernfuzz {
namespace {

void add_residual_to_x(Case& c) {
  Tensor& x = c.at("x");
  for (size_t i = 0; i < x.values.size(); ++i) {
    x.values[i] = saturate(x.dtype, static_cast<double>(x.values[i]) + c.at("residual").values[i]);
  }
  drop_tensor(c, "residual");
}

}  // namespace

Conditions norm_conditions(const Op* op) {
  Conditions conditions{
      row_condition(
          "near_constant_row", "a row that is constant, or nearly",
          [](const Case&, Moments m) { return std::abs(m.mean) > 64 * m.deviation; },
          [](double, Moments m, double noise) { return m.mean * (1 + noise / 8); }),
      offset_row(),
      row_condition(
          "small_variance", "a row whose variance is near eps, or below it",
          [](const Case& c, Moments m) {
            const double level = is_centred(c.op) ? 0 : m.mean * m.mean;
            return m.deviation * m.deviation + level < 16 * c.params.eps;
          },
          [](double value, Moments m, double noise) {
            return value + noise * (2 + std::abs(m.mean) / 8);
          }),
      {"eps"},
      {"weight"},
      {"bias"},
  };
  conditions[2].incidental = true;  // or x could never be simplified to zeros
  if (is_grouped(op)) return conditions;
  conditions.insert(conditions.end(),
                    {{"weight_offset"},
                     {"residual", "a residual", Kind::feature,
                      [](const Case& c) { return c.has("residual"); }, add_residual_to_x},
                     {"mod_scale"},
                     {"mod_shift"}});
  std::ranges::move(quantize_conditions(), std::back_inserter(conditions));
  std::ranges::move(stage_conditions(), std::back_inserter(conditions));
  return conditions;
}

}  // namespace kernfuzz
