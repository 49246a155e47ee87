// Recovers, from dense masks, the rules that they were built from.
#pragma once

#include <optional>

#include "fuzz/explain/mask_stack.hpp"

namespace kernfuzz {

/// What is particular to one batch entry and head.
struct MaskMatrix {
  Flags real_keys;     ///< 0 for a key that is hidden from every query, and not by the band.
  Flags real_queries;  ///< 0 for a query that has no key, though the other rules leave it some.
  Indices documents;   ///< The tokens, but the first, at which a document starts.
  Indices empty_rows;
  int64_t allowed = 0;  ///< Entries.

  bool operator==(const MaskMatrix&) const = default;
};

/// Query i may see key j if i - behind <= j <= i + ahead, both are real, and they are of one
/// document; but for the `holes`.
struct MaskStructure {
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t heads = 1;
  std::optional<int64_t> ahead;
  std::optional<int64_t> behind;
  std::vector<MaskMatrix> matrices;  ///< By batch entry, then head.
  int64_t holes = 0;                 ///< Entries that are masked, and by none of the rules.

  /// The keys that the band leaves.
  KeyRange band(int64_t query) const;
  /// Those that the band and the documents leave.
  KeyRange reach(const MaskMatrix& matrix, int64_t query) const;
  /// Whether the band ends at each query's own key, under either alignment.
  bool causal() const { return ahead == 0 || ahead == keys - queries; }
  /// "batch 1, head 2", as far as there is more than one.
  std::string place(int64_t matrix) const;
};

/// Reads each entry once.
MaskStructure find_structure(const MaskStack& stack);
/// "causal, left padding 17 in batch 1"
std::string structure_text(const MaskStructure& structure);

}  // namespace kernfuzz
