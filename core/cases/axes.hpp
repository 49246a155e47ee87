// The named sizes of a case, and how to cut a case along one of them.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/cases/case.hpp"

namespace kernfuzz {

using Indices = std::vector<int64_t>;

/// Where an axis lies in a tensor: dimension `dim` has `outer` x axis size x `inner` entries.
struct AxisUse {
  std::string tensor;
  size_t dim = 0;
  int64_t outer = 1;
  int64_t inner = 1;
};

/// Several axes may share a name, such as the two that make up an image's positions.
struct Axis {
  std::string_view name;
  int64_t size = 0;
  std::vector<AxisUse> uses;
  /// Updates what else counts along this axis, such as a list of boundaries. May be null.
  void (*adjust)(Case&, const Indices& kept) = nullptr;
  /// If not empty: the name of the size that this axis is one factor of, and that a kernel's loop
  /// really runs over.
  std::string_view part_of;

  std::string_view measure() const { return part_of.empty() ? name : part_of; }
};

std::vector<Axis> axes_of(const Case& c);
/// See `AxisInfo::twin`. Empty if it has none.
std::string_view twin_of(const Op* op, std::string_view axis);
/// See `AxisInfo::is_independent`.
bool is_independent(const Op* op, const Axis& axis);
/// The product of the axes of this name; 1 if there is none.
int64_t size_of(const std::vector<Axis>& axes, std::string_view name);

/// The product of the axes with this `measure`.
int64_t measure_of(const std::vector<Axis>& axes, std::string_view measure);

/// Keeps these indices of an axis. They do not decrease, and may repeat.
Case keep(const Case& c, const Axis& axis, const Indices& indices);
/// Keeps these indices of the first axis of this name.
Case keep(const Case& c, std::string_view name, const Indices& indices);
/// Cuts the axis short, or lengthens it by repeating its last entry.
Case resized(const Case& c, std::string_view name, int64_t size);

/// first, first + 1, ..., last - 1
Indices index_range(int64_t first, int64_t last);

/// Adds dimension `dim` of each tensor that is present and not broadcast along it. The dimension is
/// that of a tensor of `rank` dimensions, to whose end shorter shapes are aligned.
void add_uses(Axis& axis, const Case& c, std::initializer_list<std::string_view> tensors,
              size_t dim, size_t rank, int64_t outer = 1, int64_t inner = 1);

/// Throws InputError if the tensor is present with another shape. `why` names the right one.
void expect_shape(const Case& c, std::string_view name, const Shape& shape, std::string_view why);
/// Throws InputError if the tensor is present and does not broadcast to `shape`.
void expect_broadcast(const Case& c, std::string_view name, const Shape& shape);

}  // namespace kernfuzz
