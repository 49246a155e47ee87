// The generator of each op, and what they share. `generators.hpp` is the way in.
#pragma once

#include "core/cases/attention_shape.hpp"
#include "properties/generate/draw.hpp"

namespace kernfuzz {

/// Each gives a contiguous case with `grad_out` and a default `call`.
Case draw_attention(Recipe& recipe);
Case draw_softmax(Recipe& recipe);
Case draw_row_norm(Recipe& recipe);
Case draw_group_norm(Recipe& recipe);

/// Draws `q`, `k`, `v` and `grad_out` for a case of this shape, each of a hard kind with chance
/// `hard`.
void draw_attention_values(Recipe& recipe, const AttentionShape& shape, double hard, Case& c);

/// Chooses how the kernel is called: gradients, mask encoding, options, strides and offsets.
void draw_call(Recipe& recipe, Case& c);

}  // namespace kernfuzz
