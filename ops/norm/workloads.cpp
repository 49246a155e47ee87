// The norm cases that `verify` times.
#include <numeric>
#include "core/base/error.hpp"
#include "ops/norm/hooks.hpp"
#include "ops/norm/quantize.hpp"
#include "ops/norm/stages.hpp"

namespace kernfuzz {
namespace {

std::array<TimedShape, 2> usual_norm_shapes(const BothKernels& both) {
  if (!is_grouped(both.before.op)) return usual_row_shapes(both);
  return {TimedShape{{both.snap("batch", 1), 320, 32, 32}},
          TimedShape{{both.snap("batch", 2), 640, 16, 16}}};
}

void lay_out_norm(const BothKernels& both, const TimedShape& timed, Case& c) {
  const Shape& shape = timed.shape;
  if (shape.size() < 2) reject("x", "it needs at least two sizes");
  c.tensors["x"] = {c.dtype, shape};
  if (is_grouped(c.op)) c.params.groups = both.snap("groups", std::gcd<int64_t>(shape[1], 32));
  if (both.take("weight")) c.tensors["weight"] = {c.dtype, {shape[1]}};
  if (both.require("bias") || (both.take("bias") && is_centred(c.op)))
    c.tensors["bias"] = {c.dtype, {shape[1]}};
  if (both.require("weight_offset")) c.params.weight_offset = 1;
  if (both.require("residual")) c.tensors["residual"] = {c.dtype, shape};
  for (const char* name : {"mod_scale", "mod_shift"}) {
    if (both.require(name)) c.tensors[name] = {c.dtype, {1, shape[1]}};
  }
  add_required_quantize(both.after, c);
  if (both.require("gate")) c.tensors["gate"] = {c.dtype, shape};
  const int64_t pairs =
      both.snap("rotated_pairs", shape[1] / (both.require("partial_rotation") ? 4 : 2));
  const int64_t tokens = c.has("mod_scale") || c.has("mod_shift") ? 1 : shape[0];
  for (const char* name : {"cos", "sin"}) {
    if (both.require(name)) c.tensors[name] = {c.dtype, {tokens, pairs}};
  }
  set_required_stages([&](std::string_view name) { return both.require(name); }, c);
}

}  // namespace

const Workloads* norm_workloads() {
  static const Workloads hooks{usual_norm_shapes, lay_out_norm};
  return &hooks;
}

}  // namespace kernfuzz
