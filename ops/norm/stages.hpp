// The gate, activation, rotation and dropout of a norm, in each hook that they bear on.
#pragma once

#include "ops/norm/hooks.hpp"
#include "ops/shared/dropout.hpp"
#include "ops/shared/rotation.hpp"
#include "oracles/norm/stages.hpp"

namespace kernfuzz {

void add_activation(Op& op);
/// All the stages that only a norm of rows has.
void add_row_stages(Op& op);
/// Throws InputError.
void check_row_stages(const Case& c);
/// Ties `cos` and `sin` to the axes of a case, whose last is the width.
void add_rotation_axis(const Case& c, std::vector<Axis>& axes);

/// An even width, unless part of an odd one is to be rotated.
int64_t width_to_rotate(Recipe& recipe, int64_t width);
/// Adds the stages that the recipe picks. With `tokens`, rows of `cos` and `sin`, it is rotated.
void draw_stages(Recipe& recipe, std::optional<int64_t> tokens, Case& c);
/// Rotates another part of the row.
void move_rotation(Recipe& recipe, Case& c);
Conditions stage_conditions();
/// Sets the parameters that a target requires, in a case that was not generated.
void set_required_stages(const std::function<bool(std::string_view)>& is_required, Case& c);

void add_stage_readings(const Case& c, Readings& readings);

}  // namespace kernfuzz
