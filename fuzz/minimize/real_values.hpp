// A case that is made from someone's tensors is often committed or sent on, and their values may
// be confidential.
#pragma once

#include "core/cases/case.hpp"

namespace kernfuzz {

/// Those of these tensors that the case has, and whose values say more than a few round numbers do.
Names telling_tensors(const Case& c, const Names& names);

/// How many values they hold, but for 0, 1, -1, infinities, NaN and repeats of the value before.
int64_t count_telling_values(const Case& c, const Names& names);

inline constexpr int kValueSubstitutes = 16;

/// The case with random values in these tensors. Infinities, NaN and mask values stay. Odd values
/// of `substitute` keep each tensor's mean and spread, to two digits and one.
Case with_made_up_values(Case c, const Names& names, int substitute);

}  // namespace kernfuzz
