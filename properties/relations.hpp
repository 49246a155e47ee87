// An op's hooks for the properties that run a kernel again. A missing one is not checked, and
// `unchecked_properties` tells the report so.
#pragma once

#include <optional>
#include "core/cases/check.hpp"
#include "properties/declare/declaration.hpp"

namespace kernfuzz {

/// An element of the op's first input, and one of `out` that depends on it. Both are flat indices.
struct Dependence {
  int64_t input;
  int64_t output;
};

/// For each of some tensors, whether each run of `width` values has any influence on the results.
struct ValuesInUse {
  std::string tensor;
  std::vector<bool> in_use;
  size_t width = 1;
};

struct Relations {
  /// For `no_influence`. An op whose inputs hide nothing needs none.
  std::vector<ValuesInUse> (*values_in_use)(const Case&) = nullptr;
  /// For `nan_propagates`. Empty if the case has no such element.
  std::optional<Dependence> (*dependence)(const Case&) = nullptr;
  /// For `validates`: adds calls that differ from this one by a single mistake.
  void (*mistakes)(const Case&, std::vector<Case>& calls) = nullptr;
  /// For `history_independence`: each gives one parameter another value.
  std::vector<void (*)(Case&)> other_settings;

  /// The elements of a differentiable output that are undefined or -inf. No loss depends on them,
  /// so their upstream gradient is zero.
  Indices (*undefined)(const Case&, const Output&, const Conventions&) = nullptr;
  /// The conditions that each hide keys, and may leave a row empty only together.
  Words joint_masks;
};

/// The properties that apply to such a target, and that its op has no hook for.
Checks unchecked_properties(const Declaration& declaration);

}  // namespace kernfuzz
