// What a serving engine's KV cache brings: packed queries over pages, left padding, a huge pool,
// codes with scales, and a V that is part of K.
#pragma once

#include "core/cases/input_views.hpp"
#include "fuzz/explain/readings.hpp"
#include "oracles/attention/mask.hpp"
#include "properties/generator.hpp"

namespace kernfuzz {

inline int64_t left_padding(const Case& c, int64_t sequence) {
  return c.params.leftpad_k.empty() ? 0 : c.params.leftpad_k[sequence];
}
inline bool is_eight_bit(DType dtype) { return format_of(dtype).bits == 8; }

/// Throws InputError. All else about the case has been checked.
void check_cache(const Case& c, const AttentionShape& s);

// The hooks of `Binding`.
void settle_cache(Case& c);
void spread_pages(Case& c);
std::vector<InputView> cache_views(const Case& c);
int64_t page_number_step(const Case& c, std::string_view list);

Conditions cache_conditions();
/// Multiplies the codes of "q", "k" or "v" by their scales, and rounds the products to `dtype`.
void dequantise(Case& c, const std::string& operand, DType dtype);
/// Puts Q, or K and V, in the case's dtype, with no scale.
void dequantise_queries(Case& c);
void dequantise_cache(Case& c);
/// The greatest scale of an operand; 1 if it has none.
double peak_scale(const Case& c, std::string_view operand);
/// Keeps these heads of K and V, with their scales.
void take_kv_heads(Case& c, const Indices& heads);

// Each draws no random number unless the target takes one of these features.

/// Whether the case is to have packed queries over pages.
bool draws_paged_prefill(Recipe& recipe);
/// Gives the shape the sizes of MLA, perhaps. Returns whether V is to be part of K.
bool draw_latent_shape(Recipe& recipe, AttentionShape& s);
/// On entry `s.queries` is the longest sequence's; on return it is the total.
void draw_prefill_queries(Recipe& recipe, AttentionShape& s, Params& p);
/// For a case that has its tensors and pages.
void draw_cache(Recipe& recipe, Case& c);
/// Spreads out the pages of a case that has any.
void draw_huge_pool(Recipe& recipe, Case& c);
/// A step of mutation. Returns whether it took one.
bool change_cache(Recipe& recipe, Case& c);
/// [B,H,L,D] becomes [B*L,H,D].
void pack_tokens(Tensor& tensor);

void add_cache_readings(const Case& c, Readings& readings);
MaybeCause narrow_page_offset(const Lab& lab);
MaybeCause misplaced_keys(const Lab& lab);
MaybeCause other_sequence(const Lab& lab);

}  // namespace kernfuzz
