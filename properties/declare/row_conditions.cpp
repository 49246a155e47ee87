// Conditions on a softmax or norm case.
#include <algorithm>
#include <cmath>
#include <utility>

#include "core/cases/fill.hpp"
#include "core/cases/row_shape.hpp"
#include "properties/declare/conditions.hpp"

namespace kernfuzz {
namespace {

struct Moments {
  double mean;
  double deviation;
};

// Of x + residual, over the finite entries.
Moments moments_of(const Case& c, const Rows& rows, int64_t row) {
  const Tensor& x = c.at("x");
  const Tensor* residual = c.find("residual");
  double count = 0;
  double mean = 0;
  double squares = 0;
  for (int64_t j = 0; j < rows.width; ++j) {
    const int64_t i = rows.at(row, j);
    const double value =
        static_cast<double>(x.values[i]) + (residual != nullptr ? residual->values[i] : 0);
    if (!std::isfinite(value)) continue;
    const double step = value - mean;
    mean += step / ++count;
    squares += step * (value - mean);
  }
  return {mean, count > 0 ? std::sqrt(squares / count) : 0};
}

using RowTest = bool (*)(const Case&, Moments);
/// Gives an entry's new value. `noise` is -1 and 1 by turns, times a little variation.
using RowCure = double (*)(double value, Moments, double noise);

Condition row_condition(std::string name, std::string phrase, RowTest test, RowCure cure) {
  const auto holds = [test](const Case& c) {
    const Rows rows = rows_of(c);
    for (int64_t row = 0; rows.width > 1 && row < rows.count; ++row) {
      if (test(c, moments_of(c, rows, row))) return true;
    }
    return false;
  };
  const auto remove = [test, cure](Case& c) {
    const Rows rows = rows_of(c);
    Tensor& x = c.at("x");
    for (int64_t row = 0; row < rows.count; ++row) {
      const Moments moments = moments_of(c, rows, row);
      if (!test(c, moments)) continue;
      for (int64_t j = 0; j < rows.width; ++j) {
        float& value = x.values[rows.at(row, j)];
        const double noise = (j % 2 == 0 ? 1 : -1) * (1 + bell(split_mix(0, j)) / 8);
        const double added =
            c.has("residual") ? std::exchange(c.at("residual").values[rows.at(row, j)], 0.0F) : 0;
        if (std::isfinite(value)) value = saturate(x.dtype, cure(value + added, moments, noise));
      }
    }
  };
  return {std::move(name), std::move(phrase), Kind::values, holds, remove};
}

Condition offset_row() {
  return row_condition(
      "offset_row", "a row whose mean is far larger than its spread",
      [](const Case&, Moments m) { return std::abs(m.mean) > 4 * m.deviation; },
      [](double value, Moments m, double) { return value - m.mean; });
}

Indices rows_with_no_logit(const Case& c) {
  const Rows rows = rows_of(c);
  const std::vector<bool> live = live_logits(c);
  Indices empty;
  for (int64_t row = 0; row < rows.count; ++row) {
    int64_t j = 0;
    while (j < rows.width && !live[rows.at(row, j)]) ++j;
    if (j == rows.width) empty.push_back(row);
  }
  return empty;
}

void revive_last_logits(Case& c) {
  const Rows rows = rows_of(c);
  Tensor& x = c.at("x");
  for (const int64_t row : rows_with_no_logit(c)) {
    const int64_t i = rows.at(row, rows.width - 1);
    if (x.values[i] == -INFINITY) x.values[i] = 0;
    if (!c.has("mask")) continue;
    const Shape index = unravel(i, x.shape);
    const Shape strides = broadcast_strides(c.at("mask").shape, index.size());
    int64_t entry = 0;
    for (size_t dim = 0; dim < index.size(); ++dim) entry += index[dim] * strides[dim];
    c.at("mask").values[entry] = 1;
  }
}

void add_residual_to_x(Case& c) {
  Tensor& x = c.at("x");
  for (size_t i = 0; i < x.values.size(); ++i) {
    x.values[i] = saturate(x.dtype, static_cast<double>(x.values[i]) + c.at("residual").values[i]);
  }
  drop_tensor(c, "residual");
}

// The same rows, as a matrix.
void move_axis_last(Case& c) {
  const Rows rows = rows_of(c);
  const Shape shape = c.at("x").shape;
  for (auto& [name, tensor] : c.tensors) {
    std::vector<float> full;
    for_each_position(
        shape, broadcast_strides(tensor.shape, shape.size()),
        [&full, &source = tensor](int64_t, int64_t i) { full.push_back(source.values[i]); });
    tensor = filled(tensor.dtype, {rows.count, rows.width}, 0);
    for (int64_t i = 0; i < std::ssize(full); ++i) {
      tensor.values[i] = full[rows.at(i / rows.width, i % rows.width)];
    }
  }
  c.params.axis = -1;
}

}  // namespace

Conditions softmax_conditions() {
  return {
      {"empty_row", "a row with every entry masked", Kind::structure,
       [](const Case& c) { return !rows_with_no_logit(c).empty(); }, revive_last_logits},
      {"infinite_logit", "a logit of -inf", Kind::structure,
       [](const Case& c) { return contains(c.at("x").values, -INFINITY); },
       [](Case& c) { std::ranges::replace(c.at("x").values, -INFINITY, 0.0F); }},
      tensor_feature("mask", "a mask"),
      {"log", "log-softmax", Kind::feature, [](const Case& c) { return c.params.log; },
       [](Case& c) { c.params.log = false; }},
      {"axis", "an axis other than the last", Kind::feature,
       [](const Case& c) { return softmax_dim(c) + 1 != c.at("x").shape.size(); }, move_axis_last},
      offset_row(),
  };
}

Conditions norm_conditions(Op op) {
  Conditions conditions{
      row_condition(
          "near_constant_row", "a row that is constant, or nearly",
          [](const Case&, Moments m) { return std::abs(m.mean) > 64 * m.deviation; },
          [](double, Moments m, double noise) { return m.mean * (1 + noise / 8); }),
      offset_row(),
      row_condition(
          "small_variance", "a row whose variance is near eps, or below it",
          [](const Case& c, Moments m) {
            const double level = c.op == Op::rms_norm ? m.mean * m.mean : 0;
            return m.deviation * m.deviation + level < 16 * c.params.eps;
          },
          [](double value, Moments m, double noise) {
            return value + noise * (2 + std::abs(m.mean) / 8);
          }),
      {"eps", "an eps other than 1e-5", Kind::values,
       [](const Case& c) { return c.params.eps != kDefaultEps; },
       [](Case& c) { c.params.eps = kDefaultEps; }},
      tensor_feature("weight", "a weight"),
      tensor_feature("bias", "a bias"),
  };
  conditions[2].incidental = true;  // or x could never be simplified to zeros
  if (op == Op::group_norm) return conditions;
  conditions.insert(conditions.end(),
                    {{"weight_offset", "a weight offset", Kind::feature,
                      [](const Case& c) { return c.params.weight_offset != 0; },
                      [](Case& c) { c.params.weight_offset = 0; }},
                     {"residual", "a residual", Kind::feature,
                      [](const Case& c) { return c.has("residual"); }, add_residual_to_x},
                     tensor_feature("mod_scale", "a modulation scale"),
                     tensor_feature("mod_shift", "a modulation shift")});
  return conditions;
}

}  // namespace kernfuzz
