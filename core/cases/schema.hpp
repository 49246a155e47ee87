// What each op takes and returns, and what makes a case of it well formed.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/cases/axes.hpp"
#include "core/cases/case.hpp"

namespace kernfuzz {

inline constexpr int64_t kMaxElements = int64_t{1} << 28;  ///< In all the tensors of one case.
inline constexpr int64_t kMaxExtent = int64_t{1} << 34;  ///< Elements that a tensor's strides span.
inline constexpr size_t kMaxRank = 8;

enum class Role : uint8_t {
  data,       ///< Required, and in the case's dtype.
  parameter,  ///< Optional; every backward pass gives its gradient.
  modifier,   ///< Optional; few kernels give its gradient, so a target names it.
  constant,   ///< Optional, with no gradient.
  mask,       ///< Optional and boolean.
};

struct Input {
  std::string_view name;
  Role role;
};

struct Schema {
  std::vector<Input> inputs;  ///< Without `grad_out`, which every op has.
  std::vector<std::string_view> params;
  std::vector<std::string_view> axis_names;  ///< Every name that `axes` can give.
  /// Throws InputError. It reads no values, so it can run before they are allocated.
  void (*check_shapes)(const Case&);
  Shape (*out_shape)(const Case&);
  std::vector<Axis> (*axes)(const Case&);
};

const Schema& schema_of(Op op);
/// Null for `grad_out` and for a name that the op does not have.
const Input* find_input(Op op, std::string_view name);
bool differentiable(const Input& input);

/// The op's first tensor, whose shape sums up the case.
const Tensor& main_input(const Case& c);

/// Checks names, shapes, parameters and layouts without reading a value. Throws InputError.
void validate_structure(const Case& c);
/// Checks everything. Throws InputError.
void validate(const Case& c);
bool is_valid(const Case& c);
/// What is wrong with a case that expects an error, as "place: cause"; empty if nothing is.
std::string malformation(Case c);

}  // namespace kernfuzz
