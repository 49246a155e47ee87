// A row norm whose `out` is stored as codes, with scales that it may compute itself.
#pragma once

#include "ops/norm/hooks.hpp"
#include "ops/shared/quantize.hpp"

namespace kernfuzz {

/// Adds the parameter `quantize`, the tensors that it may take, and the output `out_scale`.
void add_quantize_schema(Op& op);
void check_quantize_shapes(const Case& c);
Conditions quantize_conditions();

/// One of the ways in which the target quantises; with no format if this case is to have none.
Quantize draw_quantize(Recipe& recipe);
/// The nearest width that the target takes, and that is made of whole blocks.
int64_t whole_blocks(const Declaration& declaration, const Quantize& q, int64_t width);
/// For a case that has its other inputs: reshapes their values, and adds the given scales.
void draw_quantize_inputs(Recipe& recipe, Case& c);
/// For mutation.
void redraw_quantize(Recipe& recipe, Case& c);
/// Ways to keep fewer blocks of each row.
std::vector<Change> fewer_blocks(const Case& c);

}  // namespace kernfuzz
