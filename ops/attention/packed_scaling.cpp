#include "ops/attention/packed_scaling.hpp"

namespace kernfuzz {
namespace {

int64_t scaled_length(int64_t length, int64_t tile) {
  return tile == 0 || length < 2 * tile ? length : tile + length % tile;
}

/// Keeps `count` of `all`, from both its ends.
void keep_ends(PackedSide& side, Stretch all, int64_t count) {
  const int64_t tail = count / 2;
  for (const Stretch kept :
       {Stretch{all.first, count - tail}, {all.first + all.count - tail, tail}}) {
    if (!side.tokens.empty() && side.tokens.back().first + side.tokens.back().count == kept.first) {
      side.tokens.back().count += kept.count;
    } else {
      side.tokens.push_back(kept);
    }
  }
  side.count += count;
}

}  // namespace

std::pair<int64_t, int64_t> scaled_lengths(int64_t queries, int64_t keys, int64_t tile) {
  const int64_t shared = std::min(queries, keys);
  const auto scaled = [&](int64_t length) {
    return scaled_length(shared, tile) + scaled_length(length - shared, tile);
  };
  return {scaled(queries), scaled(keys)};
}

std::pair<PackedSide, PackedSide> scaled_segments(
    const Params& params, Stretch segments, int64_t tile,
    std::optional<std::pair<int64_t, int64_t>> totals) {
  PackedSide q{{0}};
  PackedSide k{{0}};
  const auto add = [&](Stretch queries, Stretch keys) {
    const auto [query_count, key_count] = scaled_lengths(queries.count, keys.count, tile);
    keep_ends(q, queries, query_count);
    keep_ends(k, keys, key_count);
  };
  const Indices& q_ends = params.cu_seqlens_q;
  const Indices& k_ends = params.cu_seqlens_k;
  for (int64_t s = segments.first; s < segments.first + segments.count; ++s) {
    add({q_ends[s], q_ends[s + 1] - q_ends[s]}, {k_ends[s], k_ends[s + 1] - k_ends[s]});
    q.ends.push_back(q.count);
    k.ends.push_back(k.count);
  }
  if (totals)
    add({q_ends.back(), totals->first - q_ends.back()},
        {k_ends.back(), totals->second - k_ends.back()});
  return {std::move(q), std::move(k)};
}

}  // namespace kernfuzz
