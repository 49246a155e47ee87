// The shapes and axes of an op whose schema names the axis of every dimension.
#pragma once

#include "core/cases/op.hpp"

namespace kernfuzz {

/// Each axis has the size that it has in the first input with that axis, or else 1. With no dims,
/// it is the shape of one number.
Shape shape_of_dims(const Case& c, const Words& dims);
/// Throws InputError unless the inputs agree. Only an independent axis may be empty.
void check_dims(const Case& c);
std::vector<Axis> axes_of_dims(const Case& c);

}  // namespace kernfuzz
