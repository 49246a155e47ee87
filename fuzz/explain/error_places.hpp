// Where in an output its wrong elements lie.
#pragma once

#include "core/cases/axes.hpp"

namespace kernfuzz {

/// "17 of 96 elements: batch 1, queries 0 to 16, which are the rows with no key". `wrong` holds
/// flat indices, in increasing order, and at least one.
std::string error_places(const Case& c, const std::string& output, const Shape& shape,
                         const Indices& wrong);

}  // namespace kernfuzz
