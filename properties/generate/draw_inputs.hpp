// Tensors, parameters and whole cases, drawn by what an op's schema says of them.
#pragma once

#include "properties/generate/draw_values.hpp"

namespace kernfuzz {

/// A generator for an op whose `dims` give all its shapes. See `Generator::draw`.
Case draw_from_schema(Recipe& recipe);

/// The magnitudes that the generators give a tensor of ordinary input.
Exponents ordinary_range(const Case& c, std::string_view tensor);

/// An input of this shape. The pattern of a mask runs along its last dimension, or with
/// `as_matrices` over its last two.
Tensor draw_input(Recipe& recipe, const Case& c, const Input& input, const Shape& shape,
                  bool as_matrices = false);
/// An optional input that suits the case.
Tensor draw_optional(Recipe& recipe, const Case& c, const Input& input);

/// Whether `draw_parameter` can give it another value.
bool can_draw(const Parameter& parameter);
void draw_parameter(Recipe& recipe, const Parameter& parameter, Case& c);

}  // namespace kernfuzz
