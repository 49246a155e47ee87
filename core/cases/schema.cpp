#include "core/cases/schema.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/base/error.hpp"
#include "core/cases/dims.hpp"

namespace kernfuzz {
namespace {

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

template <typename Row>
const Row* find_row(const std::vector<Row>& rows, std::string_view name,
                    std::string_view Row::* key = &Row::name) {
  const auto found = std::ranges::find(rows, name, key);
  return found == rows.end() || name.empty() ? nullptr : &*found;
}

void check_dtype(const Case& c, const std::string& place, const DTypeRule& rule, DType dtype) {
  using Kind = DTypeRule::Kind;
  const DType usual = usual_dtype(rule, c);
  if ((usual == DType::boolean) != (dtype == DType::boolean))
    reject(place, "its dtype is {}; masks, and only masks, are bool", name_of(dtype));
  if (dtype == usual || rule.kind == Kind::declared) return;  // the op's own checks decide
  if (rule.kind == Kind::of_case)
    reject(place, "its dtype is {}, but must be the case's, {}", name_of(dtype), name_of(usual));
  if (rule.kind == Kind::always || rule.kind == Kind::of_input)
    reject(place, "its dtype is {}, but must be {}", name_of(dtype), name_of(usual));
  if (!is_float(dtype))
    reject(place, "its dtype is {}, but must be fp32, fp16 or bf16", name_of(dtype));
}

void check_tensor(const Case& c, const std::string& name, const Tensor& tensor) {
  const std::string place = "tensors." + name;
  const Output* output = output_of_gradient(c.op, name);
  if (output == nullptr && find_input(c.op, name) == nullptr)
    reject(place, "{} has no such tensor", name_of(c.op));
  if (tensor.shape.empty() || tensor.shape.size() > kMaxRank) {
    reject(place, "shape has {} dimensions; it must have 1 to {}", tensor.shape.size(), kMaxRank);
  }
  if (std::ranges::min(tensor.shape) < 0) reject(place, "shape {} is negative", tensor.shape);
  if (count_roughly(tensor.shape) > kMaxElements) {
    reject(place, "shape {} is too large; a case holds at most {} elements", tensor.shape,
           kMaxElements);
  }
  if (output != nullptr && !has_output(c, *output))
    reject(place, "there is no {} without the tensor \"{}\"", output->name, output->needs);
  check_dtype(c, place, dtype_rule(c.op, name), tensor.dtype);
  check_layout(place, tensor);
}

void check_call(const Case& c) {
  if (!c.call.gradients) return;
  if (c.call.inference && !c.call.gradients->empty()) {
    reject("call.gradients", "inference mode has no gradients");
  }
  for (const std::string& name : *c.call.gradients) {
    const Input* input = find_input(c.op, name);
    if (input == nullptr || !c.has(name) || !input->is_differentiable()) {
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

const Input* find_input(const Op* op, std::string_view name) { return find_row(op->inputs, name); }
const Output* find_output(const Op* op, std::string_view name) {
  return find_row(op->outputs, name);
}
const Parameter* find_parameter(const Op* op, std::string_view name) {
  return find_row(op->parameters, name);
}
const AxisInfo* find_axis(const Op* op, std::string_view name) { return find_row(op->axes, name); }
const Output* output_of_gradient(const Op* op, std::string_view name) {
  return find_row(op->outputs, name, &Output::gradient);
}

Words tensor_names(const Op* op) {
  Words names;
  for (const Input& input : op->inputs) names.push_back(input.name);
  for (const Output& output : op->outputs) {
    if (!output.gradient.empty()) names.push_back(output.gradient);
  }
  return names;
}

Words axis_names(const Op* op) {
  Words names;
  for (const AxisInfo& axis : op->axes) names.push_back(axis.name);
  return names;
}

const DTypeRule& dtype_rule(const Op* op, std::string_view tensor) {
  const Input* input = find_input(op, tensor);
  return input != nullptr ? input->dtype : output_of_gradient(op, tensor)->dtype;
}

DType usual_dtype(const DTypeRule& rule, const Case& c) {
  if (rule.kind == DTypeRule::Kind::of_input && c.has(rule.input)) return c.find(rule.input)->dtype;
  return rule.is_own() ? rule.dtype : c.dtype;
}

bool has_output(const Case& c, const Output& output) {
  return (output.needs.empty() || c.has(output.needs)) &&
         (output.exists == nullptr || output.exists(c));
}

DType output_dtype(const Case& c, const Output& output) {
  return output.stored_dtype != nullptr ? output.stored_dtype(c) : usual_dtype(output.dtype, c);
}

Shape output_shape(const Case& c, const Output& output) {
  return output.shape != nullptr ? output.shape(c) : shape_of_dims(c, output.dims);
}

Shape out_shape(const Case& c) { return output_shape(c, c.op->outputs.front()); }

const Tensor& main_input(const Case& c) { return *c.find(c.op->inputs.front().name); }

bool has_mask(const Case& c) {
  return std::ranges::any_of(c.op->inputs, [&](const Input& input) {
    return input.role == Role::mask && c.has(input.name);
  });
}

double work_of(const Op* op, const std::vector<Axis>& axes) {
  double work = 1;
  for (const Axis& axis : axes) {
    const AxisInfo* info = find_axis(op, axis.name);
    if (info == nullptr || info->is_ragged || info->follows_twin) continue;
    const bool shares_its_loop = !info->twin.empty() && find_axis(op, info->twin)->follows_twin;
    work *=
        static_cast<double>(std::max(axis.size, shares_its_loop ? size_of(axes, info->twin) : 0));
  }
  return work;
}

void validate_structure(const Case& c) {
  if (!is_float(c.dtype)) reject("dtype", "must be fp32, fp16 or bf16");
  for (const Input& input : c.op->inputs) {
    if (input.role == Role::data && !c.has(input.name)) {
      reject("tensors", "{} needs the tensor \"{}\"", name_of(c.op), input.name);
    }
  }
  double total = 0;
  for (const auto& [name, tensor] : c.tensors) {
    check_tensor(c, name, tensor);
    total += count_roughly(tensor.shape);
  }
  if (!c.expect_error) (c.op->check_shapes != nullptr ? c.op->check_shapes : check_dims)(c);
  if (!c.has("grad_out")) total += count_roughly(out_shape(c));
  if (total > kMaxElements) {
    reject("tensors", "the shapes are too large: {:.0f} elements, and a case holds at most {}",
           total, kMaxElements);
  }
  for (const Output& output : c.op->outputs) {
    if (!c.expect_error && !output.gradient.empty() && c.has(output.gradient))
      expect_shape(c, output.gradient, output_shape(c, output), "that of the output");
  }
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
