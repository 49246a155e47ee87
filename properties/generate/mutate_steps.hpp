// The steps that mutation is made of. `mutate.hpp` is the way in.
#pragma once

#include "core/cases/axes.hpp"
#include "properties/generate/draw_inputs.hpp"

namespace kernfuzz {

// Each is given a valid case. It may leave it as it was, invalid, or outside the domain.

void resize_an_axis(Recipe& recipe, Case& c);
void change_arrangement(Recipe& recipe, Case& c);
void change_a_dtype(Recipe& recipe, Case& c);
/// Adds an optional tensor, or draws one again with another shape.
void add_a_tensor(Recipe& recipe, Case& c);
void change_a_param(Recipe& recipe, Case& c);
void move_a_boundary(Recipe& recipe, Case& c);
void change_a_mask(Recipe& recipe, Case& c);
void change_some_values(Recipe& recipe, Case& c);
void change_the_call(Recipe& recipe, Case& c);

/// A few steps up or down, within these ends; or anywhere between them.
int64_t moved_within(Draw& draw, int64_t value, int64_t least, int64_t most);

// What crossover shares with them.

/// Gives an axis about this size, within the target's rule and the room that the case has.
void set_axis_size(Recipe& recipe, Case& c, const Axis& axis, int64_t size);

/// The doublings by which the largest value of any tensor lies above its `ordinary_range`; 0 if
/// none does.
int overshoot_of(const Case& c);
/// Scales down each tensor that lies above its range.
void rein_in(Case& c);

}  // namespace kernfuzz
