// What the ops with the tables `cos` and `sin` have in common. Both are [positions, pairs].
#pragma once

#include "fuzz/explain/readings.hpp"
#include "properties/generator.hpp"

namespace kernfuzz {

/// Adds the tables, `rotary_style` and the axis `rotated_pairs`. `rows` names the tables' first
/// axis.
void add_rotation(Op& op, std::string_view rows);
/// Throws InputError, unless both tables or neither are there, and suit rows of this width.
void check_rotation_tables(const Case& c, int64_t width);

/// The rest are for a case that has the tables.
Axis rotated_pairs_axis(const Case& c);
/// The `Axis::adjust` of the rotated width: a whole row stays rotated whole, and a part still fits.
decltype(Axis::adjust) rotation_adjustment(const Case& c, int64_t width);
void set_pairs(Case& c, int64_t pairs);

/// Draws the tables and the style. Their rows are neighbouring positions, or perhaps `scattered`.
void draw_rotation(Recipe& recipe, int64_t rows, int64_t width, double scattered, Case& c);
/// One for each table.
Conditions rotation_table_conditions();
/// Other ways to rotate.
void add_rotation_readings(const Case& c, Readings& readings);

}  // namespace kernfuzz
