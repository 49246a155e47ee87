// RoPE before the scores, in each hook that it bears on. oracles/attention/rotation.hpp has the
// formula.
#pragma once

#include "fuzz/verify/op_workloads.hpp"
#include "ops/attention/hooks.hpp"
#include "ops/shared/rotation.hpp"
#include "oracles/attention/rotation.hpp"

namespace kernfuzz {

void add_attention_rotation(Op& op);
/// Throws InputError.
void check_attention_rotation(const Case& c);
/// Gives `cos` and `sin` a row for each position of the longest sequence, and no more.
void fit_rotation_tables(Case& c);

/// Returns whether it drew one. It draws no random number for a target that takes none.
bool draw_attention_rotation(Recipe& recipe, Case& c, double chance);
Conditions attention_rotation_conditions();
void add_attention_rotation_readings(const Case& c, Readings& readings);
void lay_out_rotation(const BothKernels& both, Case& c);

}  // namespace kernfuzz
