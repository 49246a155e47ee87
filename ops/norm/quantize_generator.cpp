// The inputs on which quantising goes wrong.
#include "core/cases/quantize.hpp"
#include "ops/norm/quantize.hpp"

namespace kernfuzz {
namespace {

/// The blocks of a row that share a scale; or for other scales, stretches as long as a vector.
int64_t stretch_of(const Case& c) {
  return c.params.quantize.block > 0 ? c.params.quantize.block : 16;
}

template <typename Change>
void change_columns(Case& c, const char* name, int64_t first, int64_t last, Change change) {
  if (!c.has(name)) return;
  Tensor& tensor = c.at(name);
  const int64_t width = tensor.shape.back();
  for (int64_t start = 0; start < std::ssize(tensor.values); start += width) {
    for (int64_t j = start + first; j < start + std::min(last, width); ++j)
      tensor.values[j] = saturate(tensor.dtype, change(tensor.values[j]));
  }
}

// Pruned channels, or a row of padding.
void draw_zeros(Recipe& recipe, Case& c) {
  const int64_t width = c.at("x").shape[1];
  const int64_t rows = c.at("x").shape[0];
  const auto zero = [](double) { return 0.0; };
  // If a row is one block, pruning it would leave nothing but zeros.
  if (c.params.quantize.block > 0 && width > stretch_of(c) && recipe.chance(0.6)) {
    const int64_t first = recipe.between(0, (width - 1) / stretch_of(c)) * stretch_of(c);
    for (const char* name : {"x", "residual", "weight", "bias", "mod_shift"})
      change_columns(c, name, first, first + stretch_of(c), zero);
    return;
  }
  const int64_t row = recipe.between(0, rows - 1);
  for (const char* name : {"x", "residual"}) {
    if (c.has(name)) std::fill_n(c.at(name).values.begin() + row * width, width, 0.0F);
  }
}

// Blocks so far apart in magnitude that their scales use up their own range.
void draw_uneven_blocks(Recipe& recipe, Case& c) {
  const char* name = c.has("weight") ? "weight" : "x";
  for (int64_t first = 0; first < c.at("x").shape[1]; first += stretch_of(c)) {
    const double factor = recipe.chance(0.6) ? 1 : recipe.magnitude(-18, 0);
    change_columns(c, name, first, first + stretch_of(c), [&](double v) { return v * factor; });
  }
}

// One channel sets the scale, in the part of a row that a loop over whole vectors leaves.
void draw_outlier(Recipe& recipe, Case& c) {
  const int64_t width = c.at("x").shape[1];
  const int64_t column = width - recipe.logarithmic(width);
  const char* name = c.has("weight") ? "weight" : "x";
  // It leaves room for what is added to it.
  const double outlier =
      std::min(peak(c.at(name)) * recipe.magnitude(1, 6), largest(c.at(name).dtype) / 4);
  const double sign = recipe.sign();
  change_columns(c, name, column, column + 1, [&](double) { return sign * outlier; });
}

// Rows of +1 and -1 leave the weight as it is, so it can put results on and beside the ties.
void draw_ties(Recipe& recipe, Case& c) {
  if (!c.has("weight")) return;
  const DType codes = code_dtype(c.params.quantize);
  const double unit = std::ldexp(1, -std::ilogb(largest(codes)));
  for (size_t i = 0; i < c.at("x").values.size(); ++i) c.at("x").values[i] = i % 2 == 0 ? 64 : -64;
  Tensor& weight = c.at("weight");
  for (int64_t j = 0; j < std::ssize(weight.values); ++j) {
    const double code = round_to(codes, largest(codes) * recipe.fraction());
    const double nudge = recipe.chance(0.3) ? 0 : recipe.magnitude(-14, -4);
    const double tie =
        std::min(code + ulp(codes, code) / 2, largest(codes)) * (1 + nudge * recipe.sign());
    weight.values[j] =
        saturate(weight.dtype, (j % stretch_of(c) == 0 ? largest(codes) : tie) * unit);
  }
}

/// What a calibration would have found, roughly.
double likely_amax(const Case& c) {
  const auto peak_or = [&](const char* name, double absent) {
    return c.has(name) ? peak(c.at(name)) : absent;
  };
  const double affine = 2 * (peak_or("weight", 1) + c.params.weight_offset) + peak_or("bias", 0);
  return std::clamp(affine * (1 + peak_or("mod_scale", 0)) + peak_or("mod_shift", 0), 0x1p-20,
                    0x1p20);
}

void draw_given_scales(Recipe& recipe, Case& c) {
  const Quantize& q = c.params.quantize;
  const auto set = [&](const char* name, double value) {
    c.tensors[name] = filled(DType::fp32, {1}, saturate(DType::fp32, value));
  };
  const double scale = draw_calibration(recipe, q, likely_amax(c));
  if (q.block == Quantize::kGiven) return set("given_scale", scale);
  if (q.format == QuantFormat::nvfp4 && recipe.use("global_scale", 0.8))
    set("global_scale", largest(scale_dtype(q)) / scale);
  if (recipe.use("amax_limit", 0.15)) set("amax_limit", likely_amax(c) * recipe.magnitude(-4, 1));
}

}  // namespace

Quantize draw_quantize(Recipe& recipe) {
  return recipe.use("quantize", 0.3) ? recipe.one_of(recipe.declaration().quantize) : Quantize{};
}

int64_t whole_blocks(const Declaration& declaration, const Quantize& q, int64_t width) {
  return q.block > 0
             ? intersection(declaration.size_rule("width"), {.multiple_of = q.block}).snap(width)
             : width;
}

void draw_quantize_inputs(Recipe& recipe, Case& c) {
  if (!is_quantized(c)) return;
  if (!c.at("x").values.empty()) {
    if (recipe.sometimes(0.1)) draw_ties(recipe, c);
    if (recipe.sometimes(0.15)) draw_uneven_blocks(recipe, c);
    if (recipe.sometimes(0.2)) draw_outlier(recipe, c);
    if (recipe.sometimes(0.1)) draw_zeros(recipe, c);
  }
  draw_given_scales(recipe, c);
}

void redraw_quantize(Recipe& recipe, Case& c) {
  const Declaration& declaration = recipe.declaration();
  drop_quantize(c);
  if (declaration.quantize.empty()) return;
  const Quantize q = recipe.one_of(declaration.quantize);
  c = resized(c, "width", whole_blocks(declaration, q, c.at("x").shape[1]));
  c.params.quantize = q;
  store_broadcast_tensors(c);
  draw_quantize_inputs(recipe, c);
}

}  // namespace kernfuzz
