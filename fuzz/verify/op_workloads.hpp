// An op's hooks for the cases that two kernels are timed on.
#pragma once

#include <array>
#include "properties/declare/declaration.hpp"

namespace kernfuzz {

/// What the kernels before and after a patch have in common.
struct BothKernels {
  const Declaration& before;
  const Declaration& after;

  bool take(std::string_view feature) const { return before.can(feature) && after.can(feature); }
  bool require(std::string_view feature) const {
    return contains(before.required, feature) || contains(after.required, feature);
  }
  /// The nearest size that they take.
  int64_t snap(std::string_view axis, int64_t size) const {
    return after.size_rule(axis).snap(before.size_rule(axis).snap(size));
  }
};

struct TimedShape {
  Shape shape;               ///< Of the op's first input.
  int64_t other_length = 0;  ///< Of a second sequence, if that is not as long as the first.
};

/// With no hooks, the shapes follow from `dims` and `AxisInfo::typical`.
struct Workloads {
  /// One for training and inference, and one of a second regime: decoding, or many short rows.
  std::array<TimedShape, 2> (*usual)(const BothKernels&) = nullptr;
  /// Gives a plain case its parameters, and its inputs without their values. Throws InputError if
  /// the shape does not suit the op.
  void (*lay_out)(const BothKernels&, const TimedShape&, Case&) = nullptr;
};

}  // namespace kernfuzz
