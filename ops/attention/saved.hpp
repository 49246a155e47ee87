// The steps from a saved attention call to its cases. Its tensors are views of [B,H,L,D], and if
// packed of [1,H,T,D].
#pragma once

#include "ops/shared/saved_parts.hpp"

namespace kernfuzz {

void read_attention_tensors(const SavedArrays& arrays, const Import& import, SavedCall& call);
/// Sets `cu_seqlens`, and the token counts in `scores`.
void read_boundaries(const SavedArrays& arrays, const Import& import, SavedCall& call);
void settle_attention(const Declaration& declaration, SavedCall& call);

CallParts packed_parts(const SavedCall& call);

}  // namespace kernfuzz
