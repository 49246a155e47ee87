#include "core/cases/dims.hpp"
#include <fmt/ranges.h>
#include <algorithm>
#include "core/base/error.hpp"
#include "core/cases/schema.hpp"

namespace kernfuzz {
namespace {

int64_t size_along(const Case& c, std::string_view axis) {
  for (const Input& input : c.op->inputs) {
    const Tensor* tensor = c.find(input.name);
    const auto dim = std::ranges::find(input.dims, axis);
    if (tensor != nullptr && dim != input.dims.end() && tensor->shape.size() == input.dims.size())
      return tensor->shape[dim - input.dims.begin()];
  }
  return 1;
}

void add_dim_uses(Axis& axis, const Case& c, std::string_view tensor, const Words& dims) {
  for (size_t dim = 0; dim < dims.size(); ++dim) {
    if (dims[dim] == axis.name) add_uses(axis, c, {tensor}, dim, dims.size());
  }
}

}  // namespace

Shape shape_of_dims(const Case& c, const Words& dims) {
  Shape shape;
  for (const std::string_view axis : dims) shape.push_back(size_along(c, axis));
  return dims.empty() ? Shape{1} : shape;
}

void check_dims(const Case& c) {
  for (const Input& input : c.op->inputs) {
    const Tensor* tensor = c.find(input.name);
    if (tensor == nullptr || input.dims.empty()) continue;
    const auto wrong = [&](const std::string& how) {
      reject(fmt::format("tensors.{}", input.name), "shape is {}, but must be [{}]{}",
             tensor->shape, fmt::join(input.dims, ", "), how);
    };
    if (tensor->shape.size() != input.dims.size()) wrong("");
    if (const Shape shape = shape_of_dims(c, input.dims); shape != tensor->shape)
      wrong(fmt::format(", which is {}", shape));
    for (size_t dim = 0; dim < input.dims.size(); ++dim) {
      if (tensor->shape[dim] == 0 && !find_axis(c.op, input.dims[dim])->is_independent)
        wrong(fmt::format(" with {} of 1 or more", input.dims[dim]));
    }
  }
}

std::vector<Axis> axes_of_dims(const Case& c) {
  std::vector<Axis> axes;
  for (const AxisInfo& info : c.op->axes) {
    Axis& axis = axes.emplace_back(Axis{info.name, size_along(c, info.name)});
    for (const Input& input : c.op->inputs) add_dim_uses(axis, c, input.name, input.dims);
    for (const Output& output : c.op->outputs) add_dim_uses(axis, c, output.gradient, output.dims);
  }
  return axes;
}

}  // namespace kernfuzz
