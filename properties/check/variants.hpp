// Cases made from a valid case, for the properties that run a kernel again.
#pragma once

#include <optional>
#include <vector>

#include "core/cases/axes.hpp"
#include "properties/declare/domain.hpp"

namespace kernfuzz {

/// NaN, or else large numbers, in whatever the masks hide from every query: masked keys and logits,
/// unused page slots, and spare tokens. Empty if nothing is hidden.
std::optional<Case> with_hidden_values_spoiled(const Case& c, bool with_nan);

/// One batch entry, segment or row.
struct Entry {
  Case alone;    ///< Forward only.
  Indices out;   ///< Where the output of `alone` lies in that of the whole case.
  Case crowded;  ///< The whole case, forward only, with NaN or other numbers in the other entries.
};

/// Empty if the case has fewer than two entries.
std::optional<Entry> pick_entry(const Case& c, bool last, bool with_nan);

struct Infected {
  Case c;           ///< Forward only.
  int64_t element;  ///< Of `out`, which the NaN must reach.
};

/// NaN in one live query, logit or activation. Empty if there is none.
std::optional<Infected> with_live_nan(const Case& c);

/// The case with bell-shaped values in place of all but its masks.
Case with_plain_values(Case c, uint64_t seed);
/// Contiguous if the case is not; otherwise with a gap after every row.
Case with_other_layout(Case c);
/// The same shapes, and as much else changed as the target takes.
Case lookalike(const Domain& domain, Case c);

/// Calls that differ from this one by a single mistake.
std::vector<Case> malformed_calls(const Case& c);

// For `Relations::mistakes`.

/// Adds the case with this mistake, if that makes it malformed.
void add_malformed(std::vector<Case>& calls, Case c, const std::function<void(Case&)>& mistake);
/// Adds it with one dimension of a tensor, if it has that, one longer and one shorter. Not to or
/// from a length of 1, which many libraries broadcast.
void add_resized(std::vector<Case>& calls, const Case& c, const std::string& name, size_t dim);

}  // namespace kernfuzz
