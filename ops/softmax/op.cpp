// out = softmax(scale x + bias) or its logarithm, along one axis, over the entries that the mask
// leaves.
#include <fmt/ranges.h>
#include "core/base/error.hpp"
#include "core/cases/binding.hpp"
#include "fuzz/verify/op_workloads.hpp"
#include "ops/softmax/hooks.hpp"

namespace kernfuzz {
namespace {

void check_softmax_shapes(const Case& c) {
  const Shape& shape = c.at("x").shape;
  if (c.params.axis < -std::ssize(shape) || c.params.axis >= std::ssize(shape)) {
    reject("params.axis", "is {}, and x has {} dimensions", c.params.axis, shape.size());
  }
  if (shape[softmax_dim(c)] == 0) reject("tensors.x", "shape {} is empty along the axis", shape);
  for (const char* name : {"mask", "bias"}) expect_broadcast(c, name, shape);
  if (c.params.causal != Causal::none && (shape.size() < 2 || softmax_dim(c) + 1 != shape.size()))
    reject("params.causal",
           "needs an x of [..., queries, keys], and a softmax along its last axis");
  if (c.params.scale.value_or(1) <= 0)
    reject("params.scale", "must be above 0, since a logit of -inf masks");
}

std::vector<Axis> softmax_axes(const Case& c) {
  const Shape& shape = c.at("x").shape;
  const size_t reduced = softmax_dim(c);
  std::vector<Axis> axes;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    Axis axis{dim < reduced ? "rows" : (dim == reduced ? "width" : "columns"), shape[dim]};
    // Under a causal mask, a row's result depends on its place.
    if (c.params.causal != Causal::none && dim + 1 == reduced) axis.name = "queries";
    add_uses(axis, c, {"x", "mask", "bias", "grad_out"}, dim, shape.size());
    axes.push_back(axis);
  }
  return axes;
}

void lay_out_softmax(const BothKernels& both, const TimedShape& timed, Case& c) {
  c.tensors["x"] = {c.dtype, timed.shape};
  c.params.log = both.require("log");
  if (both.require("mask")) c.tensors["mask"] = {DType::boolean, timed.shape};
  if (both.require("bias")) c.tensors["bias"] = {c.dtype, timed.shape};
  if (both.require("scale")) c.params.scale = 0.125F;
  if (both.require("causal_top_left")) c.params.causal = Causal::top_left;
  if (both.require("causal_bottom_right")) c.params.causal = Causal::bottom_right;
}

constexpr Workloads kSoftmaxWorkloads{usual_row_shapes, lay_out_softmax};

}  // namespace

std::vector<Op> softmax_ops() {
  static const Binding binding{.broadcast = {"mask", "bias"}, .aten_operators = {"softmax"}};
  const Words dims{"rows", "width", "columns"};
  return {{.name = "softmax",
           .inputs = {{.name = "x",
                       .dims = dims,
                       .aliases = activation_aliases(),
                       .content = Content::logits},
                      {.name = "mask",
                       .role = Role::mask,
                       .dtype = always(DType::boolean),
                       .phrase = "a mask"},
                      {.name = "bias",
                       .role = Role::constant,
                       .dtype = kCaseOrFp32,
                       .phrase = "a bias",
                       .content = Content::additive_mask}},
           .outputs = {{.name = "out", .dims = dims, .gradient = "grad_out", .shape = shape_of_x}},
           .parameters =
               {{.name = "axis",
                 .field = &Params::axis,
                 .aliases = {"dim"},
                 .shapes_the_case = true,
                 .resolve = [](const Case& c) { return static_cast<double>(softmax_dim(c)); }},
                // `move_boundary` mutates it.
                {.name = "causal", .field = &Params::causal, .aliases = {"is_causal"}, .weight = 0},
                {.name = "log", .field = &Params::log, .phrase = "log-softmax"},
                {.name = "scale",
                 .field = &Params::scale,
                 .phrase = "a scale",
                 .aliases = {"softmax_scale", "scale_factor", "scaling"},
                 .resolve = [](const Case& c) -> double { return c.params.scale.value_or(1); }}},
           .axes = {{.name = "rows", .is_tiled = true, .is_independent = true},
                    {.name = "width", .is_tiled = true},
                    {.name = "columns", .is_tiled = true, .needs = {"axis"}, .more_needs = "axis"},
                    {.name = "queries",
                     .is_tiled = true,
                     .is_ragged = true,
                     .needs = {"causal_top_left", "causal_bottom_right"}}},
           .choices = {"lanes", "empty_row", "masked_nan", "mask", "products", "scores", "exp"},
           .check_shapes = check_softmax_shapes,
           .axes_of = softmax_axes,
           .oracle = softmax_oracle,
           .generator = softmax_generator(),
           .relations = softmax_relations(),
           .causes = softmax_causes(),
           .importer = softmax_importer(),
           .workloads = &kSoftmaxWorkloads,
           .presenter = softmax_presenter(),
           .binding = &binding}};
}

}  // namespace kernfuzz
