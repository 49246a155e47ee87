// The steps that mutation is made of. `mutate.hpp` is the way in.
#pragma once

#include "core/cases/axes.hpp"
#include "properties/generate/draw_values.hpp"

namespace kernfuzz {

// Each is given a valid case. It may leave it as it was, invalid, or outside the domain.

void resize_an_axis(Recipe& recipe, Case& c);
/// To packed or paged attention, or to a softmax along an inner axis.
void change_arrangement(Recipe& recipe, Case& c);
void change_a_dtype(Recipe& recipe, Case& c);
/// Adds an optional tensor, or draws one again with another shape.
void add_a_tensor(Recipe& recipe, Case& c);
void change_a_param(Recipe& recipe, Case& c);
/// A window's side, a count of keys in use, or the end of a segment.
void move_a_boundary(Recipe& recipe, Case& c);
void change_a_mask(Recipe& recipe, Case& c);
void change_some_values(Recipe& recipe, Case& c);
void change_the_call(Recipe& recipe, Case& c);

// What crossover shares with them.

/// Gives an axis about this size, within the target's rule and the room that the case has.
void set_axis_size(Recipe& recipe, Case& c, const Axis& axis, int64_t size);
void set_case_dtype(Case& c, DType dtype);
/// A shape that this optional tensor may have in the case.
Shape draw_optional_shape(Recipe& recipe, const Case& c, std::string_view name);

/// The magnitudes that the generators give a tensor of ordinary input.
Exponents ordinary_range(const Case& c, std::string_view name);
/// The doublings by which the largest value of any tensor lies above that range; 0 if none does.
int overshoot_of(const Case& c);
/// Scales down each tensor that lies above its range.
void rein_in(Case& c);

}  // namespace kernfuzz
