// How a saved call of scores, or of rows, is cut into parts, and how its masks go into a case.
#pragma once

#include "fuzz/minimize/importer.hpp"

namespace kernfuzz {

// In scores, or elements of x. The oracle takes about a second for 2^23 scores.
inline constexpr int64_t kQuickSize = 1 << 16;
inline constexpr int64_t kLargestPart = 1 << 25;
inline constexpr int64_t kRowBlock = 1 << 20;

/// Adds the call as one part, unless it is too large, or is the only part already.
void add_whole(CallParts& parts, const CallPart& whole, double size);

// Of [B,H,Lq,Lk] scores.

/// Two heads of K and V, with the query heads that use them.
Stretch first_heads(const SavedCall& call);
CallParts dense_parts(const SavedCall& call);
Array part_of_scores(const Array& array, const CallPart& part);
/// Puts the additive masks that are not plain -inf into the case's `bias`, and returns the others.
MaskStack split_masks(const SavedCall& call, const CallPart& part, bool as_boolean, Case& c);
/// Makes the case's `bias` -inf where a boolean tensor of four dimensions is false.
void mask_in_bias(Case& c, const Tensor& mask);
/// Adds a tensor of four dimensions to the case's `bias`, or makes it the bias if there is none.
void add_to_bias(Case& c, const Tensor& addend);
/// All layers in one boolean tensor of four dimensions.
Tensor joined_mask(const MaskStack& stack);

// Of the rows of `x`.

/// Throws InputError unless there is an `x`, which `grad_out` has the shape of.
void check_activations(const SavedArrays& arrays, const SavedCall& call);
/// Blocks of rows within each of `batch` entries; or with `by_image`, the entries whole.
CallParts row_parts(const SavedCall& call, int64_t batch, bool by_image);
/// A case with the part's share of each saved tensor that goes with the elements of `x`. It is a
/// matrix, unless `by_image`. A `grad_out` that was not saved is made up.
Case rows_case(const Declaration& declaration, const SavedCall& call, const CallPart& part,
               bool by_image, const Guess& guess, Recipe& recipe);

}  // namespace kernfuzz
