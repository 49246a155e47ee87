// Conditions are the vocabulary of declarations, of shrinking, and of what a finding needs.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/cases/op.hpp"

namespace kernfuzz {

enum class Kind : uint8_t {
  feature,    ///< A target must declare that it takes this.
  structure,  ///< Any target may meet this.
  values,     ///< A matter of degree: removing it can cure a numerical failure by chance.
  dtype,      ///< One exact dtype. Converting rounds the values, which can also cure by chance.
  /// It exists only for a target that names it under "excludes", so it is never a finding's need.
  /// Its `remove` should leave a case that is still worth running.
  limit,
};

/// A condition is something that can be true of a case, such as "a query with no key", with a way
/// to make it false and change little else.
struct Condition {
  std::string name;
  std::string phrase;  ///< For people: "a query with no key".
  Kind kind;
  std::function<bool(const Case&)> holds;
  /// Is given a case of which it holds. `Domain::without` checks the result.
  std::function<void(Case&)> remove;
  /// Shrinking may make it true in passing, as dropping a key makes the lengths unequal.
  bool incidental = false;
  /// If set: cases with the same right answer, in which it is true by other means.
  std::function<std::vector<Case>(const Case&)> restate;
  /// A feature that brings this one with it. Requiring this is met by either.
  std::string implied_by;
};

using Conditions = std::vector<Condition>;

/// Where two conditions cannot be told apart by experiment, the earlier is the better explanation.
/// Each optional input, upstream gradient and parameter with a phrase has one of its name.
Conditions conditions_of(const Op* op);

/// With all that needs it, and out of the gradients asked for.
void drop_tensor(Case& c, std::string_view name);
/// Gives the case the dtype, and converts each tensor that has the case's by rule or by chance.
void change_dtype(Case& c, DType dtype);
/// Makes tensors with a stride of 0 contiguous, so that their values are free to differ.
void store_broadcast_tensors(Case& c);
/// Takes away the backward pass.
void drop_backward(Case& c);
/// Gives each empty axis one entry, which is zero, or in a mask allowed.
void fill_empty_axes(Case& c);

/// Multiplies by 2^exponent, keeping finite values finite.
void scale_by_power_of_two(Tensor& tensor, int exponent);

}  // namespace kernfuzz
