// What makes a quantised case well formed, and the conditions on it.
#include "core/base/error.hpp"
#include "core/cases/fill.hpp"
#include "core/cases/quantize.hpp"
#include "ops/norm/quantize.hpp"

namespace kernfuzz {
namespace {

ScaleGrid grid_of(const Case& c) {
  // A call that is malformed on purpose may have any shape.
  const Shape& shape = c.at("x").shape;
  return {c.params.quantize, shape.front(), shape.back()};
}

/// The greatest magnitude in each block, before it is quantised.
std::vector<double> block_maxima(const Case& c) {
  const int64_t block = grid_of(c).block;
  const std::vector<double> y = unquantized_result(c);
  std::vector<double> maxima(y.size() / block);
  for (size_t i = 0; i < y.size(); ++i)
    maxima[i / block] = std::max(maxima[i / block], std::abs(y[i]));
  return maxima;
}

bool has_zero_block(const Case& c) {
  return is_quantized(c) && c.params.quantize.block != Quantize::kGiven &&
         contains(block_maxima(c), 0.0);
}

void fill_zero_blocks(Case& c) {
  store_broadcast_tensors(c);
  for (const char* name : {"x", "weight"}) {
    if (!c.has(name)) continue;
    Tensor& tensor = c.at(name);
    const Tensor fill = fixed_fill(name, tensor.dtype, tensor.shape);
    for (size_t i = 0; i < fill.values.size(); ++i) {
      if (tensor.values[i] == 0) tensor.values[i] = fill.values[i];
    }
  }
  // A constant row has no zeros until its mean is taken out.
  if (has_zero_block(c)) c.at("x") = fixed_fill("x", c.dtype, c.at("x").shape);
}

}  // namespace

void add_quantize_schema(Op& op) {
  add_given_quantize(op, redraw_quantize);
  op.inputs.insert(op.inputs.end(),
                   {scale_input("global_scale", "a global scale", {"sf_scale", "global_sf"}),
                    scale_input("amax_limit", "a limit on amax", {"scale_ub"})});
  op.outputs.insert(op.outputs.begin() + 1,
                    {.name = "out_scale",
                     .dtype = always(DType::fp32),
                     .presence = Presence::if_declared,
                     .shape = [](const Case& c) { return grid_of(c).shape; },
                     .exists =
                         [](const Case& c) {
                           return is_quantized(c) && c.params.quantize.block != Quantize::kGiven;
                         },
                     .stored_dtype = [](const Case& c) { return scale_dtype(c.params.quantize); }});
}

void check_quantize_shapes(const Case& c) {
  const Quantize& q = c.params.quantize;
  check_given_scale(c);
  for (const char* name : {"global_scale", "amax_limit"}) {
    expect_shape(c, name, {1}, "one number");
    if (c.has(name) && !is_quantized(c))
      reject(fmt::format("tensors.{}", name), "there is no params.quantize to use it");
  }
  if (!is_quantized(c)) return;
  const int64_t width = c.at("x").shape[1];
  if (q.block > 0 && width % q.block != 0)
    reject("params.quantize", "its blocks of {} do not divide the width, {}", q.block, width);
  if (q.block == Quantize::kGiven && c.has("amax_limit"))
    reject("tensors.amax_limit", "with a given scale there is no amax to limit");
  if (q.format != QuantFormat::nvfp4 && c.has("global_scale"))
    reject("tensors.global_scale", "only nvfp4 has one");
}

Conditions quantize_conditions() {
  Conditions conditions{{"zero_block", "a block of zeros in the result", Kind::values,
                         has_zero_block, fill_zero_blocks},
                        saturation_condition(),
                        {"swizzled_scales", "scales in 128x4 tiles", Kind::structure,
                         [](const Case& c) { return c.params.quantize.swizzled; },
                         [](Case& c) { c.params.quantize.swizzled = false; }},
                        {"amax_limit"},
                        {"global_scale"},
                        // It comes with the way of quantising, so a target need not take it apart.
                        {"given_scale", "a given scale", Kind::structure,
                         [](const Case& c) { return c.has("given_scale"); },
                         [](Case& c) {
                           c.params.quantize.block = Quantize::kRow;
                           drop_tensor(c, "given_scale");
                         }},
                        {"block_scales", "a scale for each block", Kind::structure,
                         [](const Case& c) { return c.params.quantize.block > 0; },
                         [](Case& c) {
                           c.params.quantize = {QuantFormat::fp8_e4m3, Quantize::kRow};
                           drop_tensor(c, "global_scale");
                         }},
                        quantize_condition()};
  conditions.front().incidental = true;  // or a row could never be simplified to zeros
  return conditions;
}

std::vector<Change> fewer_blocks(const Case& c) {
  const int64_t block = c.params.quantize.block;
  const int64_t count = block > 0 ? c.at("x").shape[1] / block : 0;
  std::vector<Change> changes;
  if (count < 2) return changes;
  for (const auto& [first, last] :
       std::initializer_list<std::pair<int64_t, int64_t>>{{0, 1},
                                                          {count - 1, count},
                                                          {0, count / 2},
                                                          {count / 2, count},
                                                          {0, count - 1},
                                                          {1, count}}) {
    changes.emplace_back(
        [kept = index_range(first * block, last * block)](Case& e) { e = keep(e, "width", kept); });
  }
  return changes;
}

}  // namespace kernfuzz
