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

// With a page table, K and V are [pages,H,page size,D], and only the queries may be packed.
void read_paged_tensors(const SavedArrays& arrays, const Import& import, SavedCall& call);
void settle_pages(SavedCall& call);
CallParts paged_parts(const SavedCall& call);
Case paged_case(const Declaration& d, const SavedCall& call, const CallPart& part, DType dtype);

}  // namespace kernfuzz
