// The schema, shapes and conditions of a norm's stages.
#include "ops/norm/stages.hpp"

#include <fmt/ranges.h>

#include "core/base/error.hpp"
#include "core/cases/parameters.hpp"

namespace kernfuzz {
namespace {

void check_rotation(const Case& c) {
  if (c.has("cos") != c.has("sin")) reject("tensors", R"(a rotation needs both "cos" and "sin")");
  if (!c.has("cos")) return;
  const Shape& x = c.at("x").shape;
  const Shape& shape = c.at("cos").shape;
  if (shape.size() != 2 || shape[1] == 0 || 2 * shape[1] > x[1]) {
    reject("tensors.cos",
           "shape is {}, but must be [tokens, pairs], with one angle for each of at most {} pairs",
           shape, x[1] / 2);
  }
  expect_shape(c, "sin", shape, "that of cos");
  if (shape[0] == 0 ? x[0] != 0 : x[0] % shape[0] != 0)
    reject("tensors.cos", "its {} rows do not divide the {} of x", shape[0], x[0]);
}

bool is_partly_rotated(const Case& c) {
  return c.has("cos") && 2 * rotated_pairs(c) < c.at("x").shape[1];
}

void set_pairs(Case& c, int64_t pairs) {
  Indices kept = index_range(0, std::min(pairs, rotated_pairs(c)));
  kept.resize(pairs, 0);
  for (const char* name : {"cos", "sin"}) c.at(name) = take(c.at(name), 1, kept);
}

// After a change of width, a whole row is still rotated whole, and a part still fits.
void rotate_whole_row(Case& c, const Indices& kept) { set_pairs(c, std::ssize(kept) / 2); }
void fit_rotated_part(Case& c, const Indices& kept) {
  set_pairs(c, std::min(rotated_pairs(c), std::ssize(kept) / 2));
}

// An even width stays as it is, since a target or a block of codes may need it.
void rotate_the_rest(Case& c) {
  const int64_t pairs = c.at("x").shape[1] / 2;
  c = resized(c, "width", 2 * pairs);
  set_pairs(c, pairs);
}

Condition rotation_table(const char* name, const char* phrase) {
  return {name, phrase, Kind::feature, [name](const Case& c) { return c.has(name); },
          [](Case& c) {
            drop_tensor(c, "cos");
            drop_tensor(c, "sin");
          }};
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
  const Words table{"batch", "rotated_pairs"};
  op.inputs.insert(
      op.inputs.end(),
      {{"gate", Role::parameter, kCaseDType, op.inputs.front().dims, "a gate", {"g", "z"}},
       {"cos", Role::constant, kCaseOrFp32, table, "a rotation"},
       {"sin", Role::constant, kCaseOrFp32, table, "a rotation's sines"}});
  op.parameters.insert(op.parameters.end(), {{.name = "gate_activation",
                                              .field = &Params::gate_activation,
                                              .phrase = "a sigmoid gate",
                                              .choices = {"silu", "sigmoid"},
                                              .needs = "gate"},
                                             {.name = "gate_first",
                                              .field = &Params::gate_first,
                                              .phrase = "a gate before the norm",
                                              .needs = "gate"},
                                             {.name = "rotary_style",
                                              .field = &Params::rotary_style,
                                              .phrase = "an interleaved rotation",
                                              .choices = {"halves", "interleaved"},
                                              .needs = "cos"}});
  // As a ragged axis, it adds no work, and `--shape` leaves it free.
  op.axes.push_back({.name = "rotated_pairs", .is_ragged = true, .needs = {"cos"}});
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
  axes.back().adjust = is_partly_rotated(c) ? fit_rotated_part : rotate_whole_row;
  axes.push_back({"rotated_pairs", rotated_pairs(c)});
  add_uses(axes.back(), c, {"cos", "sin"}, 1, 2);
}

void set_required_stages(const std::function<bool(std::string_view)>& is_required, Case& c) {
  if (is_required("activation")) c.params.activation = 1;
  if (is_required("gate_activation") && c.has("gate")) c.params.gate_activation = 1;
  if (is_required("gate_first") && c.has("gate")) c.params.gate_first = true;
  if (is_required("rotary_style") && c.has("cos")) c.params.rotary_style = 1;
  if (is_required("dropout_p") && !has_dropout(c)) c.params.dropout_p = kUsualDropout;
}

Conditions stage_conditions() {
  return {{"gate_activation"},
          {"gate_first"},
          {"gate"},
          {"rotary_style"},
          {"partial_rotation", "a rotation of part of a row", Kind::feature, is_partly_rotated,
           rotate_the_rest},
          rotation_table("cos", "a rotation"),
          rotation_table("sin", "a rotation's sines"),
          dropout_condition()};
}

}  // namespace kernfuzz
