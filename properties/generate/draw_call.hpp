#pragma once

#include "properties/generate/draw.hpp"

namespace kernfuzz {

/// Chooses how the kernel is called: gradients, mask encoding, options, strides and offsets.
void draw_call(Recipe& recipe, Case& c);

}  // namespace kernfuzz
