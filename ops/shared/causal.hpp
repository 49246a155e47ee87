// What the ops with a causal mask have in common.
#pragma once

#include "fuzz/explain/readings.hpp"

namespace kernfuzz {

/// The feature of one alignment. It is removed by taking the other.
Condition alignment_condition(Causal alignment);
Condition causal_condition();
/// For a case with a causal mask.
Reading as_other_alignment(const Case& c);

}  // namespace kernfuzz
