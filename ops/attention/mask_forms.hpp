// Ways to hand the same masks to a target. Each is given a dense attention case with no boolean
// mask, and a stack that broadcasts to its scores.
#pragma once

#include "fuzz/explain/mask_structure.hpp"
#include "properties/declare/domain.hpp"

namespace kernfuzz {

/// As they were saved: a mask of keys is `key_mask`, and the others are `mask` and `bias`.
Case with_masks_apart(const Declaration& declaration, Case c, const MaskStack& stack);
/// With as much as the target takes put as `causal`, `window` and `key_mask`. Empty if it takes
/// these masks in no form.
std::optional<Case> with_masks_restated(const Domain& domain, const Case& c,
                                        const MaskStack& stack);
/// The same for a case that has a dense mask; empty if there is nothing to gain.
std::optional<Case> with_structure_recovered(const Domain& domain, Case c);

/// A case that the target does not take, as one with the same right answer that it does: with the
/// usual scale left out, the other causal alignment, or its rules folded into a dense mask. If
/// there is no such form, it is returned as it was.
Case in_a_form_taken(const Domain& domain, Case c);

/// Sets `causal` and `window` to the structure's band. False, with no change, if the target cannot
/// be told it that way.
bool state_band(const Declaration& declaration, const MaskStructure& structure, Params& params);

}  // namespace kernfuzz
