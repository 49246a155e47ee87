// A mask or a bias over packed or paged sequences, as speculative decoding and top-k attention
// have.
#pragma once

#include "ops/attention/hooks.hpp"

namespace kernfuzz {

inline bool has_ragged_mask(const Case& c) {
  return is_ragged(c) && (c.has("mask") || c.has("bias"));
}

/// After a change of lengths: cuts the masks to `score_shape`, or repeats their last row or column.
void fit_score_masks(Case& c);
/// Makes the masks follow a cut of packed queries (dimension 2) or keys (3). `boundaries` are those
/// before the cut.
void follow_packed_cut(Case& c, size_t dim, const Indices& boundaries, const Indices& kept);

/// Before a case becomes ragged: takes away the masks that the target would then not take.
void drop_dense_masks(const Declaration& declaration, Case& c);
/// For a case with a `mask` of every score: perhaps lets each query see only the cache and its own
/// ancestors in a tree of drafted tokens.
void draw_draft_tree(Recipe& recipe, Case& c);

Condition ragged_mask_condition();
void add_ragged_mask_readings(const Case& c, Readings& readings);

}  // namespace kernfuzz
