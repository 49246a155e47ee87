// How a norm's stages are generated and mutated.
#include "core/cases/schema.hpp"
#include "ops/norm/stages.hpp"

namespace kernfuzz {
namespace {

// exp(-g) overflows FP16 past 11 and FP32 past 88, and 1 + exp(-g) is 1 in FP32 past 17. The
// slope of SiLU is 0 at -1.28.
void draw_gate(Recipe& recipe, Case& c) {
  const Shape& shape = c.at("x").shape;
  Tensor& gate = c.tensors["gate"] = draw_tensor(recipe, c.dtype, shape, {-6, 3}, 0.3);
  const int64_t count = std::ssize(gate.values);
  for (int64_t n = count > 0 && recipe.sometimes(0.25) ? recipe.between(1, 4) : 0; n > 0; --n) {
    const double edge = recipe.one_of({0.0, -1.28, -12.0, 12.0, -20.0, 20.0, -90.0, 90.0, -120.0});
    gate.values[recipe.between(0, count - 1)] = round_to(c.dtype, edge);
  }
  if (recipe.use("gate_activation", 0.35)) c.params.gate_activation = 1;
  c.params.gate_first = recipe.use("gate_first", 0.35);
}

void draw_row_rotation(Recipe& recipe, int64_t tokens, Case& c) {
  draw_rotation(recipe, tokens, c.at("x").shape[1], 0.3, c);
}

/// Divides a tensor by a power of two until no magnitude is much above `limit`.
void keep_below(Tensor& tensor, double limit) {
  const double excess = peak(tensor) / limit;
  if (excess >= 2) scale_by_power_of_two(tensor, -std::ilogb(excess));
}

// The stages multiply results and gradients, which must still fit FP16.
void make_room_in_fp16(Case& c) {
  if (c.params.gate_first) keep_below(c.at("x"), 64);
  if (has_dropout(c)) keep_below(c.at("x"), 8192 * (1 - c.params.dropout_p));
  const double gate = c.has("gate") ? std::max(peak(c.at("gate")) / 8, 1.0) : 1;
  keep_below(c.at("grad_out"), peak(c.at("grad_out")) * (1 - c.params.dropout_p) / gate);
}

}  // namespace

int64_t width_to_rotate(Recipe& recipe, int64_t width) {
  return width % 2 == 0 || (width > 1 && recipe.use("partial_rotation", 0.2)) ? width : width + 1;
}

void draw_stages(Recipe& recipe, std::optional<int64_t> tokens, Case& c) {
  if (recipe.use("activation", is_grouped(c.op) ? 0.25 : 0.08)) c.params.activation = 1;
  if (recipe.use("gate", 0.15)) draw_gate(recipe, c);
  if (tokens) draw_row_rotation(recipe, *tokens, c);
  if (recipe.use("dropout_p", 0.12)) draw_dropout(recipe, c);
  if (has_stages(c) && c.dtype == DType::fp16 && !recipe.extreme()) make_room_in_fp16(c);
}

void move_rotation(Recipe& recipe, Case& c) {
  if (recipe.declaration().can("cos")) draw_row_rotation(recipe, size_of(axes_of(c), "batch"), c);
}

}  // namespace kernfuzz
