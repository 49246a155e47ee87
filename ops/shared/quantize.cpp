#include "ops/shared/quantize.hpp"
#include "core/base/error.hpp"
#include "core/cases/quantize.hpp"
#include "core/cases/schema.hpp"
#include "properties/check/variants.hpp"

namespace kernfuzz {
namespace {

/// The greatest magnitude that the codes can stand for.
double reach_of(const Case& c) {
  const Quantize& q = c.params.quantize;
  const double greatest = largest(code_dtype(q));
  if (c.has("given_scale")) return greatest * c.at("given_scale").values[0];
  const double limit = c.has("amax_limit") ? c.at("amax_limit").values[0] : INFINITY;
  const double global = c.has("global_scale") ? c.at("global_scale").values[0] : 1;
  return std::min(limit, greatest * largest(scale_dtype(q)) / global);
}

double greatest_result(const Case& c) {
  double greatest = 0;
  for (const double value : unquantized_result(c)) greatest = std::max(greatest, std::abs(value));
  return greatest;
}

bool saturates(const Case& c) { return is_quantized(c) && greatest_result(c) > reach_of(c); }

void make_room(Case& c) {
  drop_tensor(c, "amax_limit");
  const double excess = greatest_result(c) / reach_of(c);
  if (!(excess > 1 && std::isfinite(excess))) return;
  if (c.has("given_scale")) scale_by_power_of_two(c.at("given_scale"), std::ilogb(excess) + 2);
  if (c.has("global_scale")) scale_by_power_of_two(c.at("global_scale"), -std::ilogb(excess) - 2);
}

}  // namespace

Input scale_input(std::string_view name, std::string_view phrase, Words aliases) {
  return {.name = name,
          .role = Role::constant,
          .dtype = always(DType::fp32),
          .phrase = phrase,
          .aliases = std::move(aliases),
          .content = Content::slopes};
}

void add_given_quantize(Op& op, void (*draw)(Recipe&, Case&)) {
  op.inputs.push_back(
      scale_input("given_scale", "a given scale", {"quant_scale", "output_scale", "static_scale"}));
  op.outputs.front().stored_dtype = [](const Case& c) {
    return is_quantized(c) ? code_dtype(c.params.quantize) : c.dtype;
  };
  op.parameters.push_back({.name = "quantize",
                           .field = &Params::quantize,
                           .phrase = "a quantised output",
                           .shapes_the_case = true,
                           .draw = draw,
                           .weight = 4});
}

void check_given_scale(const Case& c) {
  expect_shape(c, "given_scale", {1}, "one number");
  if (!is_quantized(c)) {
    if (c.has("given_scale"))
      reject("tensors.given_scale", "there is no params.quantize to use it");
    return;
  }
  const bool is_given = c.params.quantize.block == Quantize::kGiven;
  if (!is_given && !computes_scales(c.op))
    reject("params.quantize", R"({} computes no scales, so "scale" must be "given")", c.op->name);
  if (is_given && !c.has("given_scale"))
    reject("params.quantize", R"(its scale is "given", so it needs the tensor "given_scale")");
  if (!is_given && c.has("given_scale"))
    reject("tensors.given_scale", R"(the kernel computes its scales, unless "scale" is "given")");
}

void drop_quantize(Case& c) {
  c.params.quantize = {};
  for (const char* name : {"given_scale", "global_scale", "amax_limit"}) c.tensors.erase(name);
}

void add_scale_mistakes(const Case& c, std::vector<Case>& calls) {
  for (const char* name : {"given_scale", "global_scale"}) {
    if (c.has(name))
      add_malformed(calls, c, [&](Case& m) { m.at(name) = filled(DType::fp32, {2}, 1); });
  }
}

std::vector<double> unquantized_result(Case c) {
  drop_quantize(c);
  drop_backward(c);
  return std::move(run_oracle(c, {}).outputs.at("out").value);
}

Condition saturation_condition() {
  return {"saturation", "a result too large for its scale", Kind::values, saturates, make_room};
}

Condition quantize_condition() {
  return {"quantize", "a quantised output", Kind::feature, is_quantized, drop_quantize};
}

Conditions given_scale_conditions() {
  // The scale comes with the way of quantising, so a target need not take it apart.
  return {saturation_condition(),
          quantize_condition(),
          {"given_scale", "a given scale", Kind::structure,
           [](const Case& c) { return c.has("given_scale"); }, drop_quantize}};
}

double draw_calibration(Recipe& recipe, const Quantize& q, double amax) {
  const int spread = recipe.one_of({1, 1, 1, 6, 14});
  const double scale = std::clamp(amax, 0x1p-20, 0x1p20) / largest(code_dtype(q)) *
                       recipe.magnitude(-spread, spread);
  return recipe.chance(0.25) ? std::ldexp(1, std::ilogb(scale)) : scale;
}

void draw_given_quantize(Recipe& recipe, double amax, Case& c) {
  const Quantize& q = c.params.quantize = recipe.one_of(recipe.declaration().quantize);
  c.tensors["given_scale"] =
      filled(DType::fp32, {1}, saturate(DType::fp32, draw_calibration(recipe, q, amax)));
}

void add_required_quantize(const Declaration& declaration, Case& c) {
  if (!is_quantized(c) && contains(declaration.required, "quantize"))
    c.params.quantize = declaration.quantize.front();
  if (!is_quantized(c)) return;
  if (c.params.quantize.block == Quantize::kGiven)
    c.tensors.try_emplace("given_scale", filled(DType::fp32, {1}, 1));
  if (contains(declaration.required, "global_scale"))
    c.tensors.try_emplace("global_scale", filled(DType::fp32, {1}, 1));
}

}  // namespace kernfuzz
