// The causes that experiments can tell apart. Each function tests one guess against the kernel, and
// gives a cause only if the kernel behaves as that guess predicts. None knows of any one kernel.
#pragma once

#include "core/cases/attention_mask.hpp"
#include "fuzz/explain/lab.hpp"

namespace kernfuzz {

struct Cause {
  std::string id;  ///< docs/findings.md lists them.
  std::string text;
};

using MaybeCause = std::optional<Cause>;

// In how the kernel is called, and in what it does with memory.
MaybeCause broken_property(const Lab& lab);
MaybeCause narrow_index(const Lab& lab);
MaybeCause assumed_layout(const Lab& lab);
MaybeCause assumed_dtype(const Lab& lab);
MaybeCause absent_tensor(const Lab& lab);
MaybeCause skipped_output(const Lab& lab);
MaybeCause mishandled_tail(const Lab& lab);
MaybeCause uninitialised_memory(const Lab& lab);
MaybeCause endless_loop(const Lab& lab);

// In how it masks.
MaybeCause other_empty_lse(const Lab& lab);
MaybeCause mask_before_scale(const Lab& lab);
MaybeCause masked_tile(const Lab& lab);
MaybeCause empty_softmax(const Lab& lab);
MaybeCause leaking_key(const Lab& lab);
MaybeCause finite_masked_logit(const Lab& lab);

// In its arithmetic.
MaybeCause narrow_intermediate(const Lab& lab);
MaybeCause one_pass_variance(const Lab& lab);
MaybeCause wrong_maximum(const Lab& lab);
MaybeCause running_maximum(const Lab& lab);

/// The kernel computes something else, and does it right. `original` may be null.
MaybeCause other_reading(const Lab& lab, const Case* original);

/// Whether the kernel returned, with a wrong or non-finite element.
bool has_wrong_values(const Lab& lab);
/// The query of the first wrong element; of a gradient that sums over queries, the first query with
/// a key. `mask` views the lab's case.
std::optional<Query> wrong_query(const Lab& lab, const AttentionMask& mask);
/// Adds a constant to each row of scores or logits, so that the greatest are near 0. The right
/// softmax stays the same.
void centre_scores(Case& c);

}  // namespace kernfuzz
