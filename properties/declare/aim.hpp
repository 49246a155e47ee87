// Narrows what is generated for a target. Shrinking keeps the target's whole domain.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "properties/declare/domain.hpp"

namespace kernfuzz {

/// A size for each of some axes.
using AxisSizes = std::map<std::string, int64_t, std::less<>>;

/// A part that is empty restricts nothing.
struct Aim {
  std::vector<DType> dtypes;
  std::map<std::string, SizeRule, std::less<>> sizes;  ///< Those of other ops' axes are ignored.
  std::vector<AxisSizes> shapes;                       ///< Each case has one of them.
  Names with;                                          ///< Conditions that every case has.
  Names without;

  bool empty() const {
    return dtypes.empty() && sizes.empty() && shapes.empty() && with.empty() && without.empty();
  }
};

/// One domain for each of the aim's shapes that the op has the axes of, or one if it has none.
/// Throws InputError if no case is left, or if a shape is past the limits of a case.
std::vector<Domain> aimed_domains(const Domain& domain, const Aim& aim);

/// The elements in the tensors of the smallest case that the declaration allows.
double least_elements(const Declaration& declaration);

}  // namespace kernfuzz
