// A row norm or a merge into FP32, and then one of the ways to quantise that.
#include <cmath>

#include "kernels/cpu/quantize_adapter.hpp"

namespace kernfuzz::cpu {
namespace {

constexpr const char* kQuantizations = R"("quantize": [
    {"format": "fp8_e4m3", "scale": "given"}, {"format": "fp8_e5m2", "scale": "given"},
    {"format": "int8", "scale": "given"}, {"format": "fp8_e4m3", "scale": "row"},
    {"format": "int8", "scale": "row"}, {"format": "fp8_e4m3", "scale": "row", "least_scale": 4.36e-6},
    {"format": "fp8_e4m3", "scale": 128}, {"format": "fp8_e4m3", "scale": 64, "scale_rounding": "up"},
    {"format": "nvfp4"}, {"format": "nvfp4", "scale_layout": "128x4"},
    {"format": "mxfp4"}, {"format": "mxfp4", "scale_rounding": "down"},
    {"format": "mxfp8"}, {"format": "mxfp8", "scale_layout": "128x4"}])";

Format format_of(const TensorView& tensor) {
  constexpr std::array kNames{"fp8_e4m3", "fp8_e5m2", "int8", "fp4_e2m1", "fp8_e8m0"};
  if (!tensor) return Format::fp32;
  return static_cast<Format>(std::ranges::find(kNames, tensor.dtype()) - kNames.begin());
}

float number_in(const Call& call, const char* name, float absent) {
  const Tensor tensor = call.in(name);
  require_shape(name, tensor, {1});
  return tensor ? tensor.line().number(0) : absent;
}

}  // namespace

Quantize quantize_of(const Call& call, const Tensor& y) {
  const int64_t block = call.integer("quantize_block");
  require(block <= 0 || y.width() % block == 0, "the blocks do not divide the width");
  const std::string_view rounding = call.text("quantize_rounding");
  const ScaleRounding to_power = rounding == "up" ? ScaleRounding::up : ScaleRounding::down;
  return {.y = contiguous(y.data, y.dtype, {y.count() / y.width(), y.width()}),
          .codes = call.output("out").data<uint8_t>(),
          .scales = call.output("out_scale").data<void>(),
          .code_format = format_of(call.output("out")),
          .scale_format = format_of(call.output("out_scale")),
          .block = block > 0 ? block : y.width(),
          .swizzled = std::string_view(call.text("quantize_layout")) == "128x4",
          .rounding = rounding == "nearest" ? ScaleRounding::nearest : to_power,
          .least_scale = call.number("quantize_least_scale"),
          .given_scale = number_in(call, "given_scale", 1),
          .global_scale = number_in(call, "global_scale", 1),
          .amax_limit = number_in(call, "amax_limit", INFINITY)};
}

bool add_quantized_merge(const char* name, decltype(quantize_forward)* forward) {
  return add(name, declare("merge_states", "", kGivenScales), [=](Call& call) {
    const Tensor out = call.out("out");
    const Tensor y = contiguous_like(call.allocator().floats(out.count()), out);
    merge_states_forward({call.in("parts"), call.in("part_lse"), y, call.out("lse")},
                         call.allocator());
    forward(quantize_of(call, y), call.allocator());
  });
}

bool add_quantize(const char* name, decltype(quantize_forward)* forward, bool centred) {
  const std::string declaration = declare(
      centred ? "layer_norm" : "rms_norm",
      R"("weight", "bias", "weight_offset", "residual", "mod_scale", "mod_shift", "global_scale", "amax_limit")",
      std::string(R"("outputs": ["residual_out"], )") + kQuantizations);
  return add(name, declaration, [=](Call& call) {
    RowNorm norm = row_norm_of(call, centred);
    norm.out = contiguous_like(call.allocator().floats(norm.x.count()), norm.x);
    row_norm_forward(norm, call.allocator());
    forward(quantize_of(call, norm.out), call.allocator());
  });
}

}  // namespace kernfuzz::cpu
