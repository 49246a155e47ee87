#include "core/cases/axes.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "core/base/error.hpp"
#include "core/cases/dims.hpp"
#include "core/cases/schema.hpp"

namespace kernfuzz {
namespace {

Axis axis_named(const Case& c, std::string_view name) {
  for (Axis& axis : axes_of(c)) {
    if (axis.name == name) return std::move(axis);
  }
  throw std::logic_error(fmt::format("this {} case has no axis {}", name_of(c.op), name));
}

}  // namespace

std::vector<Axis> axes_of(const Case& c) {
  return (c.op->axes_of != nullptr ? c.op->axes_of : axes_of_dims)(c);
}

std::string_view twin_of(const Op* op, std::string_view axis) {
  const AxisInfo* info = find_axis(op, axis);
  return info != nullptr ? info->twin : "";
}

bool is_independent(const Op* op, const Axis& axis) {
  const AxisInfo* info = find_axis(op, axis.name);
  return info != nullptr && info->is_independent;
}

int64_t size_of(const std::vector<Axis>& axes, std::string_view name) {
  int64_t size = 1;
  for (const Axis& axis : axes) size *= axis.name == name ? axis.size : 1;
  return size;
}

int64_t measure_of(const std::vector<Axis>& axes, std::string_view measure) {
  int64_t size = 1;
  for (const Axis& axis : axes) size *= axis.measure() == measure ? axis.size : 1;
  return size;
}

Case keep(const Case& c, const Axis& axis, const Indices& indices) {
  Case result = c;
  for (const AxisUse& use : axis.uses) {
    Indices entries;
    for (int64_t block = 0; block < use.outer; ++block) {
      for (const int64_t index : indices) {
        const int64_t first = (block * axis.size + index) * use.inner;
        for (int64_t i = 0; i < use.inner; ++i) entries.push_back(first + i);
      }
    }
    result.at(use.tensor) = take(c.at(use.tensor), use.dim, entries);
  }
  if (axis.adjust != nullptr) axis.adjust(result, indices);
  return result;
}

Case keep(const Case& c, std::string_view name, const Indices& indices) {
  return keep(c, axis_named(c, name), indices);
}

Case resized(const Case& c, std::string_view name, int64_t size) {
  const Axis axis = axis_named(c, name);
  Indices indices = index_range(0, std::min(size, axis.size));
  if (axis.size > 0) indices.resize(size, axis.size - 1);
  return keep(c, axis, indices);
}

Indices index_range(int64_t first, int64_t last) {
  Indices indices(std::max<int64_t>(last - first, 0));
  std::iota(indices.begin(), indices.end(), first);
  return indices;
}

void add_uses(Axis& axis, const Case& c, std::initializer_list<std::string_view> tensors,
              size_t dim, size_t rank, int64_t outer, int64_t inner) {
  for (const std::string_view name : tensors) {
    const Tensor* tensor = c.find(name);
    if (tensor == nullptr || dim + tensor->shape.size() < rank) continue;
    const size_t own_dim = dim + tensor->shape.size() - rank;
    if (tensor->shape[own_dim] == outer * axis.size * inner) {
      axis.uses.push_back({std::string(name), own_dim, outer, inner});
    }
  }
}

void expect_shape(const Case& c, std::string_view name, const Shape& shape, std::string_view why) {
  const Tensor* tensor = c.find(name);
  if (tensor != nullptr && tensor->shape != shape) {
    reject(fmt::format("tensors.{}", name), "shape is {}, but must be {}: {}", tensor->shape, shape,
           why);
  }
}

void expect_broadcast(const Case& c, std::string_view name, const Shape& shape) {
  const Tensor* tensor = c.find(name);
  if (tensor == nullptr) return;
  const auto fits = [](int64_t own, int64_t full) { return own == 1 || own == full; };
  if (tensor->shape.size() > shape.size() ||
      !std::equal(tensor->shape.rbegin(), tensor->shape.rend(), shape.rbegin(), fits)) {
    reject(fmt::format("tensors.{}", name), "shape {} does not broadcast to {}", tensor->shape,
           shape);
  }
}

}  // namespace kernfuzz
