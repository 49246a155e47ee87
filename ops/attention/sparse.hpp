// Chunks, block masks, and a diagonal that no causal mask sets.
#pragma once

#include "ops/attention/hooks.hpp"
#include "oracles/attention/rotation.hpp"

namespace kernfuzz {

/// Whether something counts from a query's own position, and no causal mask says where that is.
inline bool has_free_diagonal(const Case& c) {
  const Params& p = c.params;
  return p.causal == Causal::none &&
         (p.window != Window{} || p.chunk > 0 || c.has("alibi_slopes") || is_rotated(c));
}

/// How many blocks of this size cover a length.
inline int64_t blocks_in(int64_t length, int64_t size) { return (length + size - 1) / size; }

/// Throws InputError.
void check_sparse_masks(const Case& c, const AttentionShape& s);
/// `axes` starts with the batch, the KV heads, the head group, the queries and the keys.
void add_block_axes(const Case& c, std::vector<Axis>& axes);
/// Makes the block mask follow a cut of the queries (dimension 2) or of the keys (3).
void resample_blocks(Case& c, size_t dim, const Indices& kept);

/// Each draws no random number for a target that takes none of the three.
void draw_sparse_masks(Recipe& recipe, Case& c);
bool mutate_sparse_masks(Recipe& recipe, Case& c);

void add_sparse_simplifications(const Case& c, std::vector<Change>& changes);
void add_sparse_layers(const Case& c, const Indices& diagonals, MaskStack& stack);
void add_block_readings(const Case& c, Readings& readings);

/// Conditions that exist only for a target that excludes them.
Conditions attention_limits();

}  // namespace kernfuzz
