// The property `unbiased`. A bound must allow for the worst case, so an error that is small in each
// element passes even if it always points the same way. Over a training run, such errors add up.
//
// The kernel gets fresh random values in the shapes of a case, again and again. It fails if some
// output's mean error is past a threshold, on the same side, every time. If that happens on at
// most half of all draws, as it does for any kernel whose median error is within the threshold,
// then a false alarm has a chance of 2^-kBiasDraws for each output, side and direction.
#pragma once

#include "properties/check/examine.hpp"

namespace kernfuzz {

inline constexpr int kBiasDraws = 48;

/// The call that is made with each draw of values. Empty if the property does not apply.
std::optional<Case> bias_probe(const Domain& domain, const Case& c);

/// For a case that passes. A right kernel nearly always costs one call.
void check_bias(const Domain& domain, const Subject& subject, const Case& c, Verdict& verdict);

}  // namespace kernfuzz
