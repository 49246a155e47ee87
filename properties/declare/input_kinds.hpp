// The kinds of input that a run may reach: each condition, and each axis in a few ranges of size.
#pragma once

#include <string>
#include <vector>

#include "properties/declare/domain.hpp"

namespace kernfuzz {

struct InputKind {
  std::string id;      ///< "empty_row", or "width:17-256".
  std::string axis;    ///< Empty for a condition.
  std::string phrase;  ///< "a query with no key", or "17-256".
  bool taken = true;   ///< False if the target's declaration rules it out.
};

std::vector<InputKind> input_kinds(const Domain& domain);
/// The ids of the kinds that a case of this domain is of.
Names kinds_of(const Domain& domain, const Case& c);

}  // namespace kernfuzz
