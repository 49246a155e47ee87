// What makes a norm case well formed, and its axes.
#include <fmt/ranges.h>
#include <algorithm>
#include "core/base/error.hpp"
#include "ops/norm/hooks.hpp"
#include "ops/norm/quantize.hpp"
#include "ops/norm/stages.hpp"

namespace kernfuzz {
namespace {

void check_eps(const Case& c) {
  if (c.params.eps < 0) reject("params.eps", "is negative");
}

// The rows of a modulation or a rotation: each serves an equal run of the rows of x. 0 if there is
// none.
int64_t modulation_rows(const Case& c) {
  for (const char* name : {"cos", "mod_scale", "mod_shift"}) {
    if (c.has(name)) return c.at(name).shape[0];
  }
  return 0;
}

void adjust_groups(Case& c, const Indices& kept) { c.params.groups = std::ssize(kept); }

}  // namespace

void check_row_norm_shapes(const Case& c) {
  const Shape& shape = c.at("x").shape;
  if (shape.size() != 2 || shape[1] == 0) {
    reject("tensors.x", "shape is {}, but must be [rows, width] with a width of 1 or more", shape);
  }
  check_eps(c);
  for (const char* name : {"weight", "bias"}) expect_shape(c, name, {shape[1]}, "[width]");
  expect_shape(c, "residual", shape, "that of x");
  check_quantize_shapes(c);
  if (c.params.weight_offset != 0 && !c.has("weight")) {
    reject("params.weight_offset", "there is no weight to add it to");
  }
  check_row_stages(c);
  const int64_t batch = modulation_rows(c);
  for (const char* name : {"mod_scale", "mod_shift"}) {
    expect_shape(c, name, {batch, shape[1]},
                 "[batch, width], with one batch for scale, shift and cos");
    if (c.has(name) && (batch == 0 ? shape[0] != 0 : shape[0] % batch != 0)) {
      reject(fmt::format("tensors.{}", name), "its {} rows do not divide the {} of x", batch,
             shape[0]);
    }
  }
}

void check_group_norm_shapes(const Case& c) {
  const Shape& shape = c.at("x").shape;
  if (shape.size() < 2 || element_count(std::span(shape).subspan(1)) == 0) {
    reject("tensors.x", "shape is {}, but must be [N,C,...], in which only N may be 0", shape);
  }
  if (c.params.groups < 1 || shape[1] % c.params.groups != 0) {
    reject("params.groups", "{} does not divide the {} channels", c.params.groups, shape[1]);
  }
  check_eps(c);
  for (const char* name : {"weight", "bias"}) expect_shape(c, name, {shape[1]}, "[C]");
}

std::vector<Axis> row_norm_axes(const Case& c) {
  const Shape& shape = c.at("x").shape;
  const int64_t batches = std::max<int64_t>(modulation_rows(c), 1);
  Axis rows{"rows", shape[0] / batches};
  add_uses(rows, c, {"x", "residual", "gate", "grad_out", "grad_residual_out"}, 0, 2, batches);
  Axis width{"width", shape[1]};
  add_uses(width, c,
           {"x", "weight", "bias", "residual", "mod_scale", "mod_shift", "gate", "grad_out",
            "grad_residual_out"},
           1, 2);
  std::vector<Axis> axes{rows, width};
  add_rotation_axis(c, axes);
  if (modulation_rows(c) == 0) return axes;
  Axis batch{.name = "batch", .size = batches, .part_of = "rows"};
  add_uses(batch, c, {"x", "residual", "gate", "grad_out", "grad_residual_out"}, 0, 2, 1,
           rows.size);
  add_uses(batch, c, {"mod_scale", "mod_shift", "cos", "sin"}, 0, 2);
  axes.insert(axes.begin(), batch);
  return axes;
}

std::vector<Axis> group_norm_axes(const Case& c) {
  const Shape& shape = c.at("x").shape;
  const size_t rank = shape.size();
  Axis batch{"batch", shape[0]};
  add_uses(batch, c, {"x", "grad_out"}, 0, rank);
  Axis channels{
      .name = "group_channels", .size = shape[1] / c.params.groups, .part_of = "group_size"};
  add_uses(channels, c, {"x", "grad_out"}, 1, rank, c.params.groups);
  add_uses(channels, c, {"weight", "bias"}, 0, 1, c.params.groups);
  Axis groups{"groups", c.params.groups, {}, adjust_groups};
  add_uses(groups, c, {"x", "grad_out"}, 1, rank, 1, channels.size);
  add_uses(groups, c, {"weight", "bias"}, 0, 1, 1, channels.size);
  std::vector<Axis> axes{batch, groups, channels};
  for (size_t dim = 2; dim < rank; ++dim) {
    axes.push_back({.name = "positions", .size = shape[dim], .part_of = "group_size"});
    add_uses(axes.back(), c, {"x", "grad_out"}, dim, rank);
  }
  return axes;
}

}  // namespace kernfuzz
