#include "core/cases/row_shape.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/base/error.hpp"

namespace kernfuzz {
namespace {

void check_eps(const Case& c) {
  if (c.params.eps < 0) reject("params.eps", "is negative");
}

// The rows of a modulation: each serves an equal run of the rows of x. 0 if there is none.
int64_t modulation_rows(const Case& c) {
  const Tensor* modulation = c.has("mod_scale") ? c.find("mod_scale") : c.find("mod_shift");
  return modulation == nullptr ? 0 : modulation->shape[0];
}

void adjust_groups(Case& c, const Indices& kept) { c.params.groups = std::ssize(kept); }

}  // namespace

Rows rows_of(const Case& c) {
  const std::span<const int64_t> shape = c.at("x").shape;
  if (c.op == Op::group_norm) {
    return {shape[0] * c.params.groups, element_count(shape.subspan(1)) / c.params.groups, 1};
  }
  const size_t dim = c.op == Op::softmax ? softmax_dim(c) : 1;
  const int64_t step = element_count(shape.subspan(dim + 1));
  return {element_count(shape.first(dim)) * step, shape[dim], step};
}

size_t softmax_dim(const Case& c) {
  return c.params.axis + (c.params.axis < 0 ? std::ssize(c.at("x").shape) : 0);
}

std::vector<bool> unmasked_logits(const Case& c) {
  const Tensor& x = c.at("x");
  std::vector<bool> unmasked(x.values.size(), true);
  if (const Tensor* mask = c.find("mask")) {
    for_each_position(x.shape, broadcast_strides(mask->shape, x.shape.size()),
                      [&](int64_t i, int64_t entry) { unmasked[i] = mask->values[entry] != 0; });
  }
  return unmasked;
}

std::vector<bool> live_logits(const Case& c) {
  const std::vector<float>& x = c.at("x").values;
  std::vector<bool> live = unmasked_logits(c);
  for (size_t i = 0; i < live.size(); ++i) live[i] = live[i] && x[i] != -INFINITY;
  return live;
}

void check_softmax_shapes(const Case& c) {
  const Shape& shape = c.at("x").shape;
  if (c.params.axis < -std::ssize(shape) || c.params.axis >= std::ssize(shape)) {
    reject("params.axis", "is {}, and x has {} dimensions", c.params.axis, shape.size());
  }
  if (shape[softmax_dim(c)] == 0) reject("tensors.x", "shape {} is empty along the axis", shape);
  expect_broadcast(c, "mask", shape);
}

void check_row_norm_shapes(const Case& c) {
  const Shape& shape = c.at("x").shape;
  if (shape.size() != 2 || shape[1] == 0) {
    reject("tensors.x", "shape is {}, but must be [rows, width] with a width of 1 or more", shape);
  }
  check_eps(c);
  for (const char* name : {"weight", "bias"}) expect_shape(c, name, {shape[1]}, "[width]");
  expect_shape(c, "residual", shape, "that of x");
  if (c.params.weight_offset != 0 && !c.has("weight")) {
    reject("params.weight_offset", "there is no weight to add it to");
  }
  const int64_t batch = modulation_rows(c);
  for (const char* name : {"mod_scale", "mod_shift"}) {
    expect_shape(c, name, {batch, shape[1]}, "[batch, width], the same for scale and shift");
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

std::vector<Axis> softmax_axes(const Case& c) {
  const Shape& shape = c.at("x").shape;
  const size_t reduced = softmax_dim(c);
  std::vector<Axis> axes;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    Axis axis{dim < reduced ? "rows" : (dim == reduced ? "width" : "columns"), shape[dim]};
    add_uses(axis, c, {"x", "mask", "grad_out"}, dim, shape.size());
    axes.push_back(axis);
  }
  return axes;
}

std::vector<Axis> row_norm_axes(const Case& c) {
  const Shape& shape = c.at("x").shape;
  const int64_t batches = std::max<int64_t>(modulation_rows(c), 1);
  Axis rows{"rows", shape[0] / batches};
  add_uses(rows, c, {"x", "residual", "grad_out"}, 0, 2, batches);
  Axis width{"width", shape[1]};
  add_uses(width, c, {"x", "weight", "bias", "residual", "mod_scale", "mod_shift", "grad_out"}, 1,
           2);
  if (modulation_rows(c) == 0) return {rows, width};
  Axis batch{.name = "batch", .size = batches, .part_of = "rows"};
  add_uses(batch, c, {"x", "residual", "grad_out"}, 0, 2, 1, rows.size);
  add_uses(batch, c, {"mod_scale", "mod_shift"}, 0, 2);
  return {batch, rows, width};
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
