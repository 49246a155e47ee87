// How a kernel, or a function in PyTorch, JAX or NumPy, takes an op, where the op's schema does not
// tell.
#pragma once

#include "core/cases/op.hpp"

namespace kernfuzz {

/// In a layout, it stands for the dimensions that are not named, in their order.
inline constexpr int64_t kOtherDims = -1;

/// An order of dimensions that a function may declare. A tensor whose rank does not fit it keeps
/// the case's order.
struct Layout {
  std::string_view name;
  Indices dims;  ///< The case's dimension for each of the function's.
};

/// A parameter that is not simply the feature of its own name.
struct ArgumentRule {
  std::string_view parameter;
  std::string_view feature;     ///< What a function declares by having it.
  std::string_view comes_with;  ///< Another parameter, without which it is of no use.
};

struct InputView;

/// Python's rules that need code are in the file python_hooks.py of the op's folder.
struct Binding {
  std::vector<Layout> layouts;
  Words laid_out;   ///< The inputs and outputs that follow a layout, as their gradients do.
  Words broadcast;  ///< Inputs that get leading dimensions of size 1, up to the first input's rank.
  std::vector<ArgumentRule> arguments;
  /// Parts of the names of PyTorch's operators that are, or hold, a kernel of this op.
  Words aten_operators;

  // core/cases/input_views.hpp describes these three.
  void (*settle)(Case&) = nullptr;
  void (*make_room)(Case&) = nullptr;
  std::vector<InputView> (*views)(const Case&) = nullptr;
  /// What the entries of a list are multiplied by, if they count along a view.
  int64_t (*list_step)(const Case&, std::string_view list) = nullptr;
};

}  // namespace kernfuzz
