// The generators of softmax and the norms.
#include <algorithm>
#include <cmath>

#include "properties/declare/conditions.hpp"
#include "properties/generate/draw_ops.hpp"
#include "properties/generate/draw_values.hpp"

namespace kernfuzz {
namespace {

constexpr int kLeastBits = 6;
constexpr int kMostBits = 18;
constexpr int64_t kLargeCase = 1 << 14;
constexpr int64_t kMostRows = 1 << 18;
constexpr int64_t kMostWidth = 1 << 16;

void draw_activations(Recipe& recipe, const Shape& shape, Exponents range, double hard, Case& c) {
  c.tensors["x"] = {c.dtype, shape};
  const Rows rows = rows_of(c);
  // A large case is there for its size, which ill-conditioned values would leave untested.
  c.at("x") = draw_rows(recipe, c.dtype, shape, rows, range,
                        element_count(shape) > kLargeCase ? hard / 3 : hard);
  const Exponents gradient = c.dtype == DType::fp16 ? Exponents{-10, 3} : Exponents{-24, 8};
  Tensor& grad_out = c.tensors["grad_out"] = draw_rows(recipe, c.dtype, shape, rows, gradient, 0.4);
  // A loss leaves out the padding rows.
  const int64_t real_rows = recipe.chance(0.1) ? recipe.cut(rows.count) : rows.count;
  for (int64_t row = real_rows; row < rows.count; ++row) {
    for (int64_t j = 0; j < rows.width; ++j) grad_out.values[rows.at(row, j)] = 0;
  }
}

// As loss scaling does, keeps FP16 gradients in range: that of x grows with rstd, and those of the
// parameters with the number of rows.
void scale_loss(const Recipe& recipe, Case& c) {
  if (c.dtype != DType::fp16 || recipe.extreme()) return;
  const double rows =
      static_cast<double>(c.at("x").values.size()) / static_cast<double>(c.at("x").shape[1]);
  const double weight = c.has("weight") ? peak(c.at("weight")) + 1 : 1;
  const double growth = std::max(rows, weight / std::sqrt(c.params.eps));
  const double excess = peak(c.at("grad_out")) * growth / 4096;
  if (excess > 1) scale_by_power_of_two(c.at("grad_out"), -std::ilogb(excess));
}

void draw_norm_inputs(Recipe& recipe, const Shape& shape, double hard, Case& c) {
  if (recipe.sometimes(element_count(shape) > kLargeCase ? 0.1 : 0.4)) {
    const int64_t digits = recipe.extreme() ? recipe.between(0, 48) : recipe.between(1, 12);
    c.params.eps = static_cast<float>(std::pow(10.0, -static_cast<double>(digits)));
  }
  const int room = c.dtype == DType::fp16 ? 13 : recipe.one_of({13, 13, 30});
  draw_activations(recipe, shape, {-room, room}, hard, c);
  const DType dtype = recipe.use("mixed_dtypes", 0.2) ? DType::fp32 : c.dtype;
  for (const char* name : {"weight", "bias"}) {
    // Having one is the usual thing, so it is the lack that a plain case leaves out.
    const bool wanted = recipe.declaration().can(name) && !recipe.sometimes(0.3);
    if (wanted || recipe.use(name, 0)) {
      c.tensors[name] = draw_tensor(recipe, dtype, {shape[1]}, {-6, 4}, 0.35);
    }
  }
  scale_loss(recipe, c);
}

// Masked logits as -inf or as a huge finite number. Each row keeps one logit that is not -inf,
// because a caller with no mask has no way to say that a row is padding.
void mask_logits(Recipe& recipe, Case& c) {
  const Rows rows = rows_of(c);
  const float masked = recipe.chance(0.6) ? -INFINITY : draw_mask_value(recipe, c.dtype);
  const std::vector<float> allowed = draw_mask(recipe, 1, rows.count, rows.width);
  for (int64_t row = 0; row < rows.count; ++row) {
    const auto first = allowed.begin() + row * rows.width;
    if (std::isinf(masked) && std::count(first, first + rows.width, 1.0F) == 0) continue;
    for (int64_t j = 0; j < rows.width; ++j) {
      if (first[j] == 0) c.at("x").values[rows.at(row, j)] = masked;
    }
  }
}

void draw_softmax_mask(Recipe& recipe, Case& c) {
  Shape shape = c.at("x").shape;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (dim != softmax_dim(c) && recipe.chance(0.2)) shape[dim] = 1;
  }
  const Rows rows = rows_of({.op = c.op, .params = c.params, .tensors = {{"x", {c.dtype, shape}}}});
  const std::vector<float> allowed = draw_mask(recipe, 1, rows.count, rows.width);
  Tensor& mask = c.tensors["mask"] = filled(DType::boolean, shape, 0);
  for (int64_t row = 0; row < rows.count; ++row) {
    for (int64_t j = 0; j < rows.width; ++j)
      mask.values[rows.at(row, j)] = allowed[row * rows.width + j];
  }
}

}  // namespace

Case draw_softmax(Recipe& recipe) {
  Case c{Op::softmax, recipe.dtype()};
  c.params.log = recipe.use("log", 0.35);
  const bool inner_axis = recipe.use("axis", 0.25);
  Shape shape = recipe.sizes(
      {{"rows", kMostRows, 0.15}, {"width", kMostWidth}, {"columns", inner_axis ? 1 << 12 : 1}},
      kLeastBits, kMostBits);
  if (recipe.use("zero_size", 0.01)) shape[0] = 0;
  if (inner_axis) {
    c.params.axis = recipe.one_of<int64_t>({1, -2});
  } else {
    shape.pop_back();
  }
  draw_activations(recipe, shape, {-8, recipe.one_of({8, 8, 14})}, 0.7, c);
  if (recipe.use("mask", 0.4)) {
    draw_softmax_mask(recipe, c);
  } else if (recipe.sometimes(0.25)) {
    mask_logits(recipe, c);
  }
  return c;
}

Case draw_row_norm(Recipe& recipe) {
  Case c{recipe.declaration().op, recipe.dtype()};
  const bool scaled = recipe.use("mod_scale", 0.2);
  const bool shifted = recipe.use("mod_shift", scaled ? 0.8 : 0.03);
  const Shape sizes = recipe.sizes({{"batch", scaled || shifted ? 1 << 10 : 1, 0.2},
                                    {"rows", kMostRows, scaled || shifted ? 0.4 : 0.1},
                                    {"width", kMostWidth}},
                                   kLeastBits, kMostBits);
  const int64_t batch = scaled || shifted ? sizes[0] : 1;
  const Shape shape{recipe.use("zero_size", 0.01) ? 0 : batch * sizes[1], sizes[2]};
  // Rounding x + residual to 16 bits leaves nothing of a near-constant row.
  const bool residual = recipe.use("residual", 0.2);
  const double hard = residual && c.dtype != DType::fp32 ? 0.2 : 0.7;
  draw_norm_inputs(recipe, shape, hard, c);
  if (c.has("weight") && recipe.use("weight_offset", 0.2)) c.params.weight_offset = 1;
  if (residual) c.tensors["residual"] = draw_tensor(recipe, c.dtype, shape, {-8, 8}, hard / 2);
  const DType dtype = recipe.use("mixed_dtypes", 0.15) ? DType::fp32 : c.dtype;
  if (scaled) c.tensors["mod_scale"] = draw_tensor(recipe, dtype, {batch, shape[1]}, {-6, 2}, 0.3);
  if (shifted) c.tensors["mod_shift"] = draw_tensor(recipe, dtype, {batch, shape[1]}, {-6, 4}, 0.3);
  return c;
}

Case draw_group_norm(Recipe& recipe) {
  Case c{Op::group_norm, recipe.dtype()};
  const Shape sizes = recipe.sizes({{"batch", 1 << 12, 0.35},
                                    {"groups", 64, 0.25},
                                    {"group_channels", 512, 0.15},
                                    {"positions", kMostWidth}},
                                   kLeastBits + 1, kMostBits);
  c.params.groups = sizes[1];
  Shape shape{recipe.use("zero_size", 0.01) ? 0 : sizes[0], sizes[1] * sizes[2], sizes[3]};
  // The positions make a line, an image or a volume, or are left out if there is one.
  for (int64_t splits = recipe.one_of({0, 1, 1, 1, 2}); splits > 0; --splits) {
    int64_t side = recipe.logarithmic(shape.back());
    while (shape.back() % side != 0) --side;
    shape.back() /= side;
    shape.push_back(side);
  }
  if (sizes[3] == 1 && recipe.chance(0.5)) shape.resize(2);
  draw_norm_inputs(recipe, shape, 0.7, c);
  return c;
}

}  // namespace kernfuzz
