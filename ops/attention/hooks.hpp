// What the files of this op share. `op.cpp` puts them together.
#pragma once

#include "fuzz/explain/mask_stack.hpp"
#include "fuzz/explain/readings.hpp"
#include "oracles/attention/mask.hpp"
#include "properties/generator.hpp"

namespace kernfuzz {

void check_attention_shapes(const Case& c);
/// Whether its options go with a head size of 0.
bool can_have_empty_heads(const Case& c);
std::vector<Axis> attention_axes(const Case& c);
/// Resizes the tensors whose shapes follow the longest sequence.
void fit_to_lengths(Case& c);

Conditions attention_mask_conditions();
Conditions attention_conditions();
/// Plain values make K equal to Q or V once their shapes agree, and shrinking adds no condition.
/// These last cuts change K too.
void add_cuts_past_equal_inputs(const Case& c, std::vector<Change>& changes);
/// No scaled q.k is larger, by Cauchy-Schwarz.
double score_limit(const Case& c);
/// Scales Q and K by powers of two, until a limit of 4 or more is below 4.
void shrink_scores(Case& c);

AttentionShape draw_model_shape(Recipe& recipe, bool packed, bool paged);
Case draw_attention(Recipe& recipe);
/// Draws `q`, `k`, `v` and `grad_out` for a case of this shape, each of a hard kind with chance
/// `hard`.
void draw_attention_values(Recipe& recipe, const AttentionShape& shape, double hard, Case& c);

// Each gives one parameter a value that suits the case.
void draw_scale(Recipe& recipe, Case& c);
void draw_window_side(Recipe& recipe, Case& c);
void draw_softcap(Recipe& recipe, Case& c);
void draw_seqused_k(Recipe& recipe, Case& c);
void draw_quantized_attention(Recipe& recipe, Case& c);

/// Whether `stack_of` needs no more than a few hundred megabytes.
bool is_small_enough_to_stack(const Case& c);
/// Of every batch entry of a dense case, or of this one sequence of a packed or paged one. A
/// mask-like bias counts as a mask.
MaskStack stack_of(const Case& c, int64_t sequence = 0);

std::vector<Remark> attention_mask_remarks(const Case& c, const Case* original);

Readings attention_readings(const Declaration& declaration, const Case& c);

const Generator* attention_generator();
const Relations* attention_relations();
const Causes* attention_causes();
const Importer* attention_importer();
const Workloads* attention_workloads();
const Presenter* attention_presenter();

}  // namespace kernfuzz
