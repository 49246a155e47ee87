// One fault can show in many ways, such as a wrong gradient on any case and a NaN on some. A
// finding that never shows apart from another cannot be told from it until that one is fixed, so a
// report gives the two as one. Known lists and the corpus still keep each by itself.
#pragma once

#include <functional>
#include <vector>

#include "fuzz/campaign/tester.hpp"
#include "fuzz/findings/finding.hpp"

namespace kernfuzz {

/// Moves each such finding to the `related` of another of its group. The findings
/// have been explained, since different causes keep two apart.
void nest_findings(const Tester& tester, std::vector<Finding>& findings,
                   const std::function<bool()>& stop);

}  // namespace kernfuzz
