#pragma once

#include "fuzz/explain/explanation.hpp"
#include "fuzz/explain/lab.hpp"

namespace kernfuzz {

/// What the masks of the case are, and why any row is empty. It runs nothing. `original`, the case
/// before it was shrunk, may be null.
std::vector<Remark> mask_remarks(const Case& c, const Case* original);
/// Those, and by experiment: where the errors lie, the likely cause, and how ordinary the input is.
/// `other_failures` are cases of the same run that gave wrong numbers.
Explanation explain(const Lab& lab, const Case* original,
                    std::span<const Case* const> other_failures);

}  // namespace kernfuzz
