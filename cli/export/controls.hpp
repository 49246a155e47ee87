// Cases that a wrong fix would fail. A shrunk case is often so bare that a kernel which ignores its
// mask, or returns zeros, gets it right.
#pragma once

#include "properties/declare/domain.hpp"

namespace kernfuzz {

/// Whether a mask, an entry of -inf or causal masking hides anything.
bool hides_entries(const Case& c);

/// Shrinking leaves zeros and ones wherever its one symptom allows, and they can hide the others.
Case with_ordinary_values(Case c);

/// The case with a few entries along each tiled axis, with ordinary values, and with masks that
/// hide every other entry. Then that without each of its conditions, one of which may be the
/// fault's need. The target takes them all.
std::vector<Case> ordinary_neighbours(const Domain& domain, const Case& c);

}  // namespace kernfuzz
