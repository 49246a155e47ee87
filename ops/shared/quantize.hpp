// What the ops whose `out` can be stored as codes have in common. oracles/quantize.hpp has the
// formula.
#pragma once

#include "fuzz/explain/readings.hpp"
#include "oracles/quantize.hpp"
#include "properties/generator.hpp"

namespace kernfuzz {

/// An FP32 tensor of one element.
Input scale_input(std::string_view name, std::string_view phrase, Words aliases);
/// Adds the parameter `quantize`, which `draw` mutates, and the tensor `given_scale`.
void add_given_quantize(Op& op, void (*draw)(Recipe&, Case&));
/// Throws InputError.
void check_given_scale(const Case& c);
/// Takes away the parameter and its tensors.
void drop_quantize(Case& c);
/// INT8 has no NaN, and with a given scale nothing else can hold one.
inline bool can_give_nan(const Case& c) {
  return c.params.quantize.format != QuantFormat::int8 || !c.has("given_scale");
}
/// For `Relations::mistakes`.
void add_scale_mistakes(const Case& c, std::vector<Case>& calls);

/// `out` before it is quantised.
std::vector<double> unquantized_result(Case c);
Condition saturation_condition();
Condition quantize_condition();
/// Those two, and the scale itself, for an op that computes no scales.
Conditions given_scale_conditions();

/// What a calibration might give for results up to `amax`: often a little off, and now and then
/// far.
double draw_calibration(Recipe& recipe, const Quantize& q, double amax);
/// For an op that computes no scales: one of the target's formats, and such a scale.
void draw_given_quantize(Recipe& recipe, double amax, Case& c);
/// Gives a case the target's first way to quantise if it requires one, with scales of 1.
void add_required_quantize(const Declaration& declaration, Case& c);

void add_quantize_readings(const Case& c, Readings& readings);
MaybeCause clamped_nan(const Lab& lab);
MaybeCause unsaturated_code(const Lab& lab);
MaybeCause zero_scale(const Lab& lab);

}  // namespace kernfuzz
