// A packed batch with its segments shortened, so that many boundaries fit in one cheap call.
#pragma once

#include "core/cases/array_views.hpp"
#include "core/cases/axes.hpp"

namespace kernfuzz {

struct PackedSide {
  Indices ends;                 ///< The new `cu_seqlens`.
  std::vector<Stretch> tokens;  ///< Of the saved call, in order; spare ones last.
  int64_t count = 0;            ///< How many those are.
};

/// A length under two tiles stays. A longer one becomes one tile and its own remainder, so that
/// empty segments stay empty and each boundary keeps its place within a tile. Queries and keys stay
/// equal in number, or keep their order. With a `tile` of 0 nothing is shortened.
std::pair<int64_t, int64_t> scaled_lengths(int64_t queries, int64_t keys, int64_t tile);

/// The queries and the keys of some segments, each cut down to its first and last tokens. With
/// `totals` of the saved call's tokens, the spare ones follow.
std::pair<PackedSide, PackedSide> scaled_segments(
    const Params& params, Stretch segments, int64_t tile,
    std::optional<std::pair<int64_t, int64_t>> totals);

}  // namespace kernfuzz
