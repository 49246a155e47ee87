// What the ops with dropout have in common.
#pragma once

#include "fuzz/explain/readings.hpp"
#include "oracles/dropout.hpp"

namespace kernfuzz {

/// For a target that requires dropout, in a case that was not generated.
inline constexpr float kUsualDropout = 0.1F;

/// Adds `dropout_p`, `dropout_seed` and the output `dropout_mask`.
void add_dropout(Op& op, Shape (*mask_shape)(const Case&));
/// Throws InputError.
void check_dropout(const Case& c);

/// Gives the case a probability and a seed.
void draw_dropout(Recipe& recipe, Case& c);
Condition dropout_condition();

void add_dropout_readings(const Case& c, Readings& readings);
MaybeCause unfair_mask(const Lab& lab);
MaybeCause other_backward_mask(const Lab& lab);

}  // namespace kernfuzz
