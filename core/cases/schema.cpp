#include "core/cases/schema.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/base/error.hpp"
#include "core/cases/attention_shape.hpp"
#include "core/cases/row_shape.hpp"

namespace kernfuzz {
namespace {

Shape shape_of_x(const Case& c) { return c.at("x").shape; }

Schema row_norm_schema() {
  return {{{"x", Role::data},
           {"weight", Role::parameter},
           {"bias", Role::parameter},
           {"residual", Role::parameter},
           {"mod_scale", Role::parameter},
           {"mod_shift", Role::parameter}},
          {"eps", "weight_offset"},
          {"batch", "rows", "width"},
          check_row_norm_shapes,
          shape_of_x,
          row_norm_axes};
}

// In floating point, because a hostile shape overflows any integer.
double count_roughly(const Shape& shape) {
  double count = 1;
  for (const int64_t size : shape) count *= static_cast<double>(std::max<int64_t>(size, 1));
  return count;
}

void check_layout(const std::string& place, const Tensor& tensor) {
  if (tensor.offset < 0 || tensor.offset > kMaxElements) {
    reject(place, "offset {} is not between 0 and {}", tensor.offset, kMaxElements);
  }
  if (tensor.strides.empty()) return;
  constexpr int64_t kFarStride = 1024;  // past a page, so that each step costs a page of memory
  constexpr int64_t kMaxFarSteps = int64_t{1} << 18;
  int64_t far_steps = 1;
  if (tensor.strides.size() != tensor.shape.size()) {
    reject(place, "{} strides for {} dimensions", tensor.strides.size(), tensor.shape.size());
  }
  int64_t extent = 1;
  for (const size_t dim : memory_order(tensor.strides)) {
    const int64_t stride = tensor.strides[dim];
    if (stride < 0 || stride > kMaxExtent) {
      reject(place, "stride {} is not between 0 and {}", stride, kMaxExtent);
    }
    if (stride == 0 || tensor.shape[dim] <= 1) continue;
    if (stride < extent) reject(place, "strides {} make elements overlap", tensor.strides);
    if (stride - extent > kFarStride || far_steps > 1) far_steps *= tensor.shape[dim];
    if (far_steps > kMaxFarSteps) reject(place, "its strides scatter it over too many pages");
    extent += stride * (tensor.shape[dim] - 1);
    if (extent > kMaxExtent) reject(place, "its strides span over {} elements", kMaxExtent);
  }
}

void check_tensor(const Case& c, const std::string& name, const Tensor& tensor) {
  const std::string place = "tensors." + name;
  const Input* input = find_input(c.op, name);
  if (input == nullptr && name != "grad_out") reject(place, "{} has no such tensor", name_of(c.op));
  if (tensor.shape.empty() || tensor.shape.size() > kMaxRank) {
    reject(place, "shape has {} dimensions; it must have 1 to {}", tensor.shape.size(), kMaxRank);
  }
  if (std::ranges::min(tensor.shape) < 0) reject(place, "shape {} is negative", tensor.shape);
  if (count_roughly(tensor.shape) > kMaxElements) {
    reject(place, "shape {} is too large; a case holds at most {} elements", tensor.shape,
           kMaxElements);
  }
  const Role role = input != nullptr ? input->role : Role::data;
  if ((role == Role::mask) != (tensor.dtype == DType::boolean)) {
    reject(place, "its dtype is {}; masks, and only masks, are bool", name_of(tensor.dtype));
  }
  if (role == Role::data && tensor.dtype != c.dtype) {
    reject(place, "its dtype is {}, but must be the case's, {}", name_of(tensor.dtype),
           name_of(c.dtype));
  }
  check_layout(place, tensor);
}

void check_call(const Case& c) {
  if (!c.call.gradients) return;
  if (c.call.inference && !c.call.gradients->empty()) {
    reject("call.gradients", "inference mode has no gradients");
  }
  for (const std::string& name : *c.call.gradients) {
    const Input* input = find_input(c.op, name);
    if (input == nullptr || !c.has(name) || !differentiable(*input)) {
      reject("call.gradients", "\"{}\" is not a tensor of this case that has a gradient", name);
    }
  }
}

// A stride of 0 stores one value for a whole dimension.
void check_broadcast_values(const std::string& name, const Tensor& tensor) {
  if (!contains(tensor.strides, 0)) return;
  Shape first = contiguous_strides(tensor.shape);
  for (size_t dim = 0; dim < first.size(); ++dim) {
    if (tensor.strides[dim] == 0) first[dim] = 0;
  }
  const auto bits = [&](int64_t i) { return std::bit_cast<uint32_t>(tensor.values[i]); };
  for_each_position(tensor.shape, first, [&](int64_t flat, int64_t shared) {
    if (bits(flat) != bits(shared)) {
      reject("tensors." + name, "values {} and {} differ, but a stride of 0 gives them one address",
             shared, flat);
    }
  });
}

}  // namespace

const Schema& schema_of(Op op) {
  static const std::array<Schema, kOpNames.size()> schemas{
      Schema{{{"q", Role::data},
              {"k", Role::data},
              {"v", Role::data},
              {"key_mask", Role::mask},
              {"mask", Role::mask},
              {"bias", Role::modifier},
              {"alibi_slopes", Role::constant},
              {"sinks", Role::modifier}},
             {"scale", "causal", "window", "softcap", "cu_seqlens_q", "cu_seqlens_k", "seqused_k",
              "page_table"},
             {"batch", "segments", "kv_heads", "head_group", "queries", "keys", "head_dim",
              "value_dim", "page_size"},
             check_attention_shapes,
             attention_out_shape,
             attention_axes},
      Schema{{{"x", Role::data}, {"mask", Role::mask}},
             {"axis", "log"},
             {"rows", "width", "columns"},
             check_softmax_shapes,
             shape_of_x,
             softmax_axes},
      row_norm_schema(), row_norm_schema(),
      Schema{{{"x", Role::data}, {"weight", Role::parameter}, {"bias", Role::parameter}},
             {"groups", "eps"},
             {"batch", "groups", "group_channels", "positions"},
             check_group_norm_shapes,
             shape_of_x,
             group_norm_axes}};
  return schemas[static_cast<size_t>(op)];
}

const Input* find_input(Op op, std::string_view name) {
  const auto& inputs = schema_of(op).inputs;
  const auto found = std::ranges::find(inputs, name, &Input::name);
  return found == inputs.end() ? nullptr : &*found;
}

bool differentiable(const Input& input) {
  return input.role != Role::constant && input.role != Role::mask;
}

const Tensor& main_input(const Case& c) {
  return c.at(std::string(schema_of(c.op).inputs.front().name));
}

void validate_structure(const Case& c) {
  const Schema& schema = schema_of(c.op);
  if (c.dtype == DType::boolean) reject("dtype", "must be fp32, fp16 or bf16");
  for (const Input& input : schema.inputs) {
    if (input.role == Role::data && !c.has(input.name)) {
      reject("tensors", "{} needs the tensor \"{}\"", name_of(c.op), input.name);
    }
  }
  double total = 0;
  for (const auto& [name, tensor] : c.tensors) {
    check_tensor(c, name, tensor);
    total += count_roughly(tensor.shape);
  }
  if (!c.expect_error) schema.check_shapes(c);
  const Shape out = schema.out_shape(c);
  if (!c.has("grad_out")) total += count_roughly(out);
  if (total > kMaxElements) {
    reject("tensors", "the shapes are too large: {:.0f} elements, and a case holds at most {}",
           total, kMaxElements);
  }
  if (!c.expect_error) expect_shape(c, "grad_out", out, "that of the output");
  check_call(c);
}

void validate(const Case& c) {
  validate_structure(c);
  for (const auto& [name, tensor] : c.tensors) {
    if (std::ssize(tensor.values) != element_count(tensor.shape)) {
      reject("tensors." + name, "{} values for shape {}", tensor.values.size(), tensor.shape);
    }
    check_broadcast_values(name, tensor);
  }
}

std::string malformation(Case c) {
  c.expect_error = false;
  try {
    validate_structure(c);
    return "";
  } catch (const InputError& error) {
    return error.what();
  }
}

bool is_valid(const Case& c) {
  try {
    validate(c);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace kernfuzz
