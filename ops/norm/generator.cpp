// How a norm case is generated, mutated and shrunk.
#include <algorithm>
#include <cmath>
#include "ops/norm/hooks.hpp"
#include "ops/norm/quantize.hpp"
#include "ops/norm/stages.hpp"
#include "properties/generate/draw_inputs.hpp"

namespace kernfuzz {
namespace {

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
  if (recipe.sometimes(element_count(shape) > kLargeRowCase ? 0.1 : 0.4)) {
    const int64_t digits = recipe.extreme() ? recipe.between(0, 48) : recipe.between(1, 12);
    c.params.eps = static_cast<float>(std::pow(10.0, -static_cast<double>(digits)));
  }
  if (const float own = recipe.declaration().conventions.default_eps; own != kDefaultEps)
    c.params.eps = own;
  const int room = c.dtype == DType::fp16 ? 13 : recipe.one_of({13, 13, 30});
  if (recipe.purpose() == Purpose::tight) {
    const TightValues tight = TightValues::drawn(recipe);
    draw_tight_activations(tight, shape, tight.is_sparse() ? 0 : tight.gain(), 3 * tight.gain(), c);
  } else {
    draw_activations(recipe, shape, {-room, room}, hard, c);
  }
  const DType dtype = recipe.use("mixed_dtypes", 0.2) ? DType::fp32 : c.dtype;
  for (const char* name : {"weight", "bias"}) {
    // Having one is the usual thing, so it is its absence that is unusual.
    const bool wanted = recipe.declaration().can(name) && !recipe.sometimes(0.3);
    if (wanted || recipe.use(name, 0)) {
      c.tensors[name] = draw_tensor(recipe, dtype, {shape[1]}, {-6, 4}, 0.35);
    }
  }
  scale_loss(recipe, c);
}

/// The batch, the rows of each entry, and the width: that of a model, or of one head.
Shape draw_model_sizes(Recipe& recipe, bool batched) {
  const int64_t batch = recipe.allowed("batch", batched ? recipe.between(1, 8) : 1);
  const int64_t rows =
      std::max(recipe.chance(0.7) ? recipe.model_size(256, 1 << 13) : recipe.length(64),
               batch * recipe.allowed("rows", 1));
  std::vector<int64_t> widths{64,   128,  256,  384,  512,  768,  1024,  1536, 2048,
                              2560, 3584, 4096, 5120, 7168, 8192, 12288, 16384};
  const int64_t elements = recipe.model_size(1 << kMostRowBits, 1 << 23);
  std::erase_if(widths, [&](int64_t width) { return width > 64 && width * rows > elements; });
  widths.erase(widths.begin(),
               widths.end() - std::min<int64_t>(std::ssize(widths), rows > 64 ? 3 : 9));
  const int64_t width = recipe.allowed("width", recipe.one_of(widths));
  return {batch, recipe.allowed("rows", std::min(rows, elements / width) / batch), width};
}

/// The batch, groups, channels of a group and positions of an image.
Shape draw_model_image(Recipe& recipe) {
  Shape sizes{recipe.allowed("batch", recipe.between(1, 2)), recipe.allowed("groups", 32),
              recipe.allowed("group_channels", recipe.one_of<int64_t>({2, 4, 8, 10, 16, 20, 40}))};
  const int64_t positions =
      recipe.model_size(1 << (kMostRowBits - 1), 1 << 22) / element_count(sizes);
  const int64_t side = recipe.near_a_tile(std::llround(std::sqrt(positions)));
  sizes.push_back(recipe.allowed("positions", side * side));
  return sizes;
}

/// A centred row of one element is 0 whatever it holds, and one of two is 1 or -1. So a long run of
/// those would test little but the count of rows.
int64_t telling_width(Recipe& recipe, int64_t rows, int64_t width) {
  constexpr int64_t kManyRows = 64;
  const bool is_too_narrow = is_centred(recipe.declaration().op) && width < 3 && rows > kManyRows;
  return is_too_narrow && recipe.chance(0.9) ? recipe.allowed("width", 3) : width;
}

Case draw_row_norm(Recipe& recipe) {
  Case c{recipe.declaration().op, recipe.dtype()};
  const bool scaled = recipe.use("mod_scale", 0.2);
  const bool shifted = recipe.use("mod_shift", scaled ? 0.8 : 0.03);
  const bool rotated = recipe.use("cos", 0.15);
  const bool batched = scaled || shifted || rotated;
  Shape sizes = recipe.purpose() == Purpose::model_like
                    ? draw_model_sizes(recipe, batched)
                    : recipe.sizes({{"batch", batched ? 1 << 10 : 1, 0.2},
                                    {"rows", kMostRows, batched ? 0.4 : 0.1},
                                    {"width", kMostWidth}},
                                   kLeastRowBits, kMostRowBits);
  const int64_t batch = batched ? sizes[0] : 1;
  sizes[2] = telling_width(recipe, batch * sizes[1], sizes[2]);
  if (rotated) sizes[2] = width_to_rotate(recipe, sizes[2]);
  c.params.quantize = draw_quantize(recipe);
  const int64_t width = whole_blocks(recipe.declaration(), c.params.quantize, sizes[2]);
  if (width > sizes[2]) {  // which is paid for in rows
    sizes[1] = recipe.allowed("rows", std::min(sizes[1], (2 << kMostRowBits) / (batch * width)));
  }
  const Shape shape{recipe.use("zero_size", 0.01) ? 0 : batch * sizes[1], width};
  // Rounding x + residual to 16 bits leaves nothing of a near-constant row.
  const bool residual = recipe.use("residual", 0.2);
  const double hard = residual && c.dtype != DType::fp32 ? 0.2 : 0.7;
  draw_norm_inputs(recipe, shape, hard, c);
  if (c.has("weight") && recipe.use("weight_offset", 0.2)) c.params.weight_offset = 1;
  if (residual) c.tensors["residual"] = draw_tensor(recipe, c.dtype, shape, {-8, 8}, hard / 2);
  const DType dtype = recipe.use("mixed_dtypes", 0.15) ? DType::fp32 : c.dtype;
  if (scaled) c.tensors["mod_scale"] = draw_tensor(recipe, dtype, {batch, shape[1]}, {-6, 2}, 0.3);
  if (shifted) c.tensors["mod_shift"] = draw_tensor(recipe, dtype, {batch, shape[1]}, {-6, 4}, 0.3);
  draw_stages(recipe, rotated ? std::optional(batch) : std::nullopt, c);
  draw_quantize_inputs(recipe, c);
  return c;
}

Case draw_group_norm(Recipe& recipe) {
  Case c{recipe.declaration().op, recipe.dtype()};
  const Shape sizes = recipe.purpose() == Purpose::model_like
                          ? draw_model_image(recipe)
                          : recipe.sizes({{"batch", 1 << 12, 0.35},
                                          {"groups", 64, 0.25},
                                          {"group_channels", 512, 0.15},
                                          {"positions", kMostWidth}},
                                         kLeastRowBits + 1, kMostRowBits);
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
  draw_stages(recipe, std::nullopt, c);
  return c;
}

Case draw_norm(Recipe& recipe) {
  return is_grouped(recipe.declaration().op) ? draw_group_norm(recipe) : draw_row_norm(recipe);
}

// FP16 gradients stay in range as loss scaling keeps them: they grow with rstd and with the rows.
int scaled_loss_exponent(const Case& c) {
  const double growth = std::max(static_cast<double>(rows_of(c).count),
                                 4 / std::sqrt(std::max<double>(c.params.eps, 1e-12)));
  return std::clamp(11 - std::ilogb(growth), -9, 3);
}

Exponents norm_range(const Case& c, std::string_view name) {
  const bool narrow = c.dtype == DType::fp16;
  if (name.starts_with("grad_")) {
    if (!narrow) return gradient_range(c.dtype);
    // A row's level is drawn from half of the least exponent up, so that must lie below the most.
    const int most = scaled_loss_exponent(c);
    return {std::min(-10, 2 * most - 2), most};
  }
  if (name == "x") return {-13, narrow ? 13 : 30};
  if (name == "cos" || name == "sin") return {-4, 0};
  if (name == "gate") return {-6, 5};
  return name == "residual" ? Exponents{-8, 8} : Exponents{-6, 4};
}

Tensor draw_norm_input(Recipe& recipe, const Case& c, const Input& input) {
  Shape shape{c.at("x").shape[1]};
  if (input.content == Content::slopes) shape = {1};
  if (input.name == "residual" || input.name == "gate") shape = shape_of_x(c);
  if (input.name == "cos" || input.name == "sin")
    shape = {size_of(axes_of(c), "batch"), std::max<int64_t>(rotated_pairs(c), 1)};
  if (input.name.starts_with("mod_")) shape.insert(shape.begin(), size_of(axes_of(c), "batch"));
  return draw_input(recipe, c, input, shape);
}

std::vector<Change> simpler_shapes(const Case& c) {
  std::vector<Change> changes = fewer_blocks(c);
  for (size_t dim = 2; dim < c.at("x").shape.size(); ++dim) {
    if (c.at("x").shape[dim] != 1) continue;
    changes.emplace_back([dim](Case& e) {
      drop_dim(e.at("x"), dim);
      if (e.has("grad_out")) drop_dim(e.at("grad_out"), dim);
    });
  }
  return changes;
}

}  // namespace

const Generator* norm_generator() {
  static const Generator hooks{.draw = draw_norm,
                               .conditions = norm_conditions,
                               .ordinary_range = norm_range,
                               .rows = norm_rows,
                               .draw_optional = draw_norm_input,
                               .move_boundary = move_rotation,
                               .simplifications = simpler_shapes};
  return &hooks;
}

}  // namespace kernfuzz
