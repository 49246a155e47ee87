// Other things that a kernel might take its arguments to mean.
#pragma once

#include "fuzz/explain/causes.hpp"

namespace kernfuzz {

/// A reading is another function that a kernel may be computing, and computing right.
struct Reading {
  std::string id;
  std::string text;    ///< What the kernel does, if this is its reading.
  std::string advice;  ///< Mostly the declaration to change. May be empty.
  /// The right answer under this reading, for a case from `Domain::as_called`. Empty if it cannot
  /// be worked out for that case.
  std::function<std::optional<Expected>(const Case&, const Precision&)> answer;
};

using Readings = std::vector<Reading>;

/// A reading in which the case is another.
Reading as_other_case(std::string id, std::string text, std::string advice, const Change& change);

}  // namespace kernfuzz
