// How a softmax case is generated and mutated.
#include <algorithm>
#include <cmath>
#include "ops/softmax/hooks.hpp"
#include "properties/generate/draw_inputs.hpp"

namespace kernfuzz {
namespace {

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

void draw_softmax_scale(Recipe& recipe, Case& c) {
  c.params.scale = static_cast<float>(recipe.magnitude(-6, 2));
}

// Real numbers, an additive mask, or both; of every row, or one that the rows share.
void draw_softmax_bias(Recipe& recipe, Case& c) {
  Shape shape = c.at("x").shape;
  if (recipe.chance(0.3)) shape[0] = 1;
  const DType dtype = recipe.use("mixed_dtypes", 0.2) ? DType::fp32 : c.dtype;
  const size_t kind = recipe.weighted({2, 2, 1});
  Case holder{.op = c.op, .dtype = dtype, .params = c.params};
  holder.tensors["x"] =
      kind == 1 ? filled(dtype, shape, 0) : draw_tensor(recipe, dtype, shape, {-4, 6}, 0.4);
  if (kind != 0) mask_logits(recipe, holder);
  c.tensors["bias"] = std::move(holder.at("x"));
}

void draw_causal(Recipe& recipe, Case& c) {
  if (recipe.use("causal_top_left", 0.2)) c.params.causal = Causal::top_left;
  if (recipe.use("causal_bottom_right", 0.2)) c.params.causal = Causal::bottom_right;
}

Shape draw_score_shape(Recipe& recipe) {
  Shape shape =
      recipe.sizes({{"rows", kMostRows, 0.4}, {"queries", kMostWidth}, {"width", kMostWidth}},
                   kLeastRowBits, kMostRowBits);
  const Declaration& d = recipe.declaration();
  const int64_t side = d.size_rule("width").snap(std::llround(std::sqrt(shape[1] * shape[2])));
  if (recipe.chance(0.4) && d.size_rule("queries").allows(side)) shape[1] = shape[2] = side;
  return shape;
}

/// The logits of a vocabulary, the scores of a long context, or those of a router's experts.
Shape draw_model_logits(Recipe& recipe) {
  constexpr int64_t kMostElements = 1 << 23;
  const SizeRule row_rule = recipe.declaration().size_rule("rows");
  const auto wished = recipe.one_of<int64_t>(
      {64, 256, 1024, 2048, 4096, 8192, 32000, 50257, 100352, 128256, 151936, 201088, 262144});
  const int64_t width = recipe.declaration().size_rule("width").snap(
      std::min(wished, kMostElements / row_rule.snap(1)));
  const int64_t rows = recipe.model_size(1 << kMostRowBits, kMostElements) / width;
  return {row_rule.snap(recipe.near_a_tile(rows)), width};
}

Shape draw_shape(Recipe& recipe, Case& c) {
  if (recipe.purpose() == Purpose::model_like && !contains(recipe.declaration().required, "axis"))
    return draw_model_logits(recipe);
  const bool inner_axis = recipe.use("axis", 0.25);
  Shape shape = recipe.sizes(
      {{"rows", kMostRows, 0.15}, {"width", kMostWidth}, {"columns", inner_axis ? 1 << 12 : 1}},
      kLeastRowBits, kMostRowBits);
  if (recipe.use("zero_size", 0.01)) shape[0] = 0;
  if (inner_axis) {
    c.params.axis = recipe.one_of<int64_t>({1, -2});
  } else {
    shape.pop_back();
  }
  return shape;
}

Case draw_softmax(Recipe& recipe) {
  Case c{recipe.declaration().op, recipe.dtype()};
  c.params.log = recipe.use("log", 0.35);
  draw_causal(recipe, c);
  const Shape shape =
      c.params.causal != Causal::none ? draw_score_shape(recipe) : draw_shape(recipe, c);
  if (recipe.purpose() == Purpose::tight) {
    const TightValues tight = TightValues::drawn(recipe);
    // A few marks must outweigh all the other logits together.
    const double lead = std::log(static_cast<double>(std::ranges::max(shape))) + 2;
    draw_tight_activations(tight, shape, 0, tight.is_sparse() ? lead : 0.5, c);
  } else {
    draw_activations(recipe, shape, {-8, recipe.one_of({8, 8, 14})}, 0.7, c);
  }
  if (recipe.use("mask", 0.4)) {
    draw_softmax_mask(recipe, c);
  } else if (c.params.causal == Causal::none && recipe.sometimes(0.25)) {
    mask_logits(recipe, c);
  }
  if (recipe.use("scale", 0.5)) draw_softmax_scale(recipe, c);
  if (recipe.use("bias", 0.4)) draw_softmax_bias(recipe, c);
  return c;
}

Exponents softmax_range(const Case& c, std::string_view name) {
  if (name == "bias") return {-4, 6};
  return name == "x" ? Exponents{-8, 12} : gradient_range(c.dtype);
}

/// To a softmax along an inner axis.
void add_columns(Recipe& /*recipe*/, Case& c) {
  if (c.at("x").shape.size() > 2 && c.params.causal == Causal::none) return;
  // The queries of a causal mask become the axis.
  if (std::exchange(c.params.causal, Causal::none) != Causal::none) {
    c.params.axis = -2;
    return;
  }
  c.params.axis = static_cast<int64_t>(softmax_dim(c));
  for (auto& [name, tensor] : c.tensors) {
    tensor.shape.push_back(1);
    tensor.strides.clear();
  }
}

}  // namespace

const Generator* softmax_generator() {
  static const Generator hooks{
      .draw = draw_softmax,
      .conditions = softmax_conditions,
      .ordinary_range = softmax_range,
      .rows = softmax_rows,
      // With no mask, there is no way to say that a row is padding.
      .may_mask_a_row = [](const Case& c) { return c.has("mask"); },
      .draw_optional =
          [](Recipe& recipe, const Case& c, const Input& input) {
            return draw_input(recipe, c, input, shape_of_x(c));
          },
      .rearrange = add_columns,
      // Not through its row, so that a target with no scale spends no mutation on one.
      .move_boundary =
          [](Recipe& recipe, Case& c) {
            if (recipe.declaration().can("scale")) draw_softmax_scale(recipe, c);
            draw_causal(recipe, c);
          }};
  return &hooks;
}

}  // namespace kernfuzz
