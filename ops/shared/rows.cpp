#include "ops/shared/rows.hpp"
#include <cmath>
#include <utility>
#include "core/cases/fill.hpp"

namespace kernfuzz {
namespace {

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

}  // namespace

void draw_tight_activations(const TightValues& tight, const Shape& shape, double low, double high,
                            Case& c) {
  c.tensors["x"] = {c.dtype, shape};
  const Rows rows = rows_of(c);
  c.at("x") = tight.fill(c.dtype, shape, rows, low, high);
  // The gradients of a norm's parameters are sums over the rows.
  const bool down_the_rows = tight.is_sparse() && shape[0] > rows.width;
  c.tensors["grad_out"] =
      tight.terms(c.dtype, shape, down_the_rows ? lines_along(shape, 0) : rows, 1);
}

void draw_activations(Recipe& recipe, const Shape& shape, Exponents range, double hard, Case& c) {
  c.tensors["x"] = {c.dtype, shape};
  const Rows rows = rows_of(c);
  // A large case is there for its size, which ill-conditioned values would leave untested.
  c.at("x") = draw_rows(recipe, c.dtype, shape, rows, range,
                        element_count(shape) > kLargeRowCase ? hard / 3 : hard);
  Tensor& grad_out = c.tensors["grad_out"] =
      draw_rows(recipe, c.dtype, shape, rows, gradient_range(c.dtype), 0.4);
  // A loss leaves out the padding rows.
  const int64_t real_rows = recipe.chance(0.1) ? recipe.cut(rows.count) : rows.count;
  for (int64_t row = real_rows; row < rows.count; ++row) {
    for (int64_t j = 0; j < rows.width; ++j) grad_out.values[rows.at(row, j)] = 0;
  }
}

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

}  // namespace kernfuzz
