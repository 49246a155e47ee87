// Other things that a kernel might take its arguments to mean.
#pragma once

#include "fuzz/explain/causes.hpp"

namespace kernfuzz {

struct Reading {
  std::string id;
  std::string text;    ///< What the kernel does, if this is its reading.
  std::string advice;  ///< Mostly the declaration to change. May be empty.
  /// The right answer under this reading, for a case from `Domain::as_called`. Empty if it cannot
  /// be worked out for that case.
  std::function<std::optional<Expected>(const Case&, const Precision&)> answer;
};

using Readings = std::vector<Reading>;

/// Those that might bear on this case.
Readings attention_readings(const Declaration& declaration, const Case& c);
Readings norm_readings(const Case& c);

/// A reading in which the case is another.
Reading as_other_case(std::string id, std::string text, std::string advice, const Change& change);

/// Whether each row of `out` is right but for a variance that is off by no more than the rounding
/// of mean^2, or is NaN where that can make it negative.
bool fits_one_pass_variance(const Case& called, const Precision& precision, const Tensor& out);

}  // namespace kernfuzz
