// The schema, shapes and conditions of a norm's stages.
#include "ops/norm/stages.hpp"

#include <fmt/ranges.h>

#include "core/base/error.hpp"
#include "core/cases/parameters.hpp"

namespace kernfuzz {
namespace {

void check_rotation(const Case& c) {
  const Shape& x = c.at("x").shape;
  check_rotation_tables(c, x[1]);
  if (!c.has("cos")) return;
  const int64_t tokens = c.at("cos").shape[0];
  if (tokens == 0 ? x[0] != 0 : x[0] % tokens != 0)
    reject("tensors.cos", "its {} rows do not divide the {} of x", tokens, x[0]);
}

bool is_partly_rotated(const Case& c) {
  return c.has("cos") && 2 * rotated_pairs(c) < c.at("x").shape[1];
}

// An even width stays as it is, since a target or a block of codes may need it.
void rotate_the_rest(Case& c) {
  const int64_t pairs = c.at("x").shape[1] / 2;
  c = resized(c, "width", 2 * pairs);
  set_pairs(c, pairs);
}

}  // namespace

void add_activation(Op& op) {
  op.parameters.push_back({.name = "activation",
                           .field = &Params::activation,
                           .phrase = "SiLU of the result",
                           .choices = {"none", "silu"}});
  op.choices.emplace_back("exp");
}

void add_row_stages(Op& op) {
  op.inputs.push_back(
      {"gate", Role::parameter, kCaseDType, op.inputs.front().dims, "a gate", {"g", "z"}});
  op.parameters.insert(op.parameters.end(), {{.name = "gate_activation",
                                              .field = &Params::gate_activation,
                                              .phrase = "a sigmoid gate",
                                              .choices = {"silu", "sigmoid"},
                                              .needs = "gate"},
                                             {.name = "gate_first",
                                              .field = &Params::gate_first,
                                              .phrase = "a gate before the norm",
                                              .needs = "gate"}});
  add_rotation(op, "batch");
  add_dropout(op, shape_of_x);
}

void check_row_stages(const Case& c) {
  expect_shape(c, "gate", c.at("x").shape, "that of x");
  check_rotation(c);
  check_dropout(c);
  for (const Parameter& parameter : c.op->parameters) {
    if (!parameter.needs.empty() && !c.has(parameter.needs) && is_set(parameter, c.params))
      reject(fmt::format("params.{}", parameter.name), "there is no tensor \"{}\"",
             parameter.needs);
  }
}

void add_rotation_axis(const Case& c, std::vector<Axis>& axes) {
  if (!c.has("cos")) return;
  axes.back().adjust = rotation_adjustment(c, axes.back().size);
  axes.push_back(rotated_pairs_axis(c));
}

void set_required_stages(const std::function<bool(std::string_view)>& is_required, Case& c) {
  if (is_required("activation")) c.params.activation = 1;
  if (is_required("gate_activation") && c.has("gate")) c.params.gate_activation = 1;
  if (is_required("gate_first") && c.has("gate")) c.params.gate_first = true;
  if (is_required("rotary_style") && c.has("cos")) c.params.rotary_style = 1;
  if (is_required("dropout_p") && !has_dropout(c)) c.params.dropout_p = kUsualDropout;
}

Conditions stage_conditions() {
  Conditions conditions{{"gate_activation"},
                        {"gate_first"},
                        {"gate"},
                        {"rotary_style"},
                        {"partial_rotation", "a rotation of part of a row", Kind::feature,
                         is_partly_rotated, rotate_the_rest}};
  std::ranges::move(rotation_table_conditions(), std::back_inserter(conditions));
  conditions.push_back(dropout_condition());
  return conditions;
}

}  // namespace kernfuzz
