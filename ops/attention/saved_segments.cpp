// The parts of a saved packed call.
#include <fmt/format.h>
#include <set>
#include "core/base/words.hpp"
#include "ops/attention/packed_scaling.hpp"
#include "ops/attention/saved.hpp"

namespace kernfuzz {
namespace {

// A segment of under 4,096 tokens fits in a part.
constexpr int64_t kLargestTile = 1 << 11;

/// Runs of shortened segments, of about `most_tokens` each. They overlap, so that every boundary
/// lies within one.
std::vector<CallPart> scaled_runs(const SavedCall& call, int64_t tile, int64_t most_tokens) {
  const Params& p = call.params;
  const int64_t segments = std::ssize(p.cu_seqlens_q) - 1;
  std::vector<CallPart> runs;
  std::set<std::vector<std::pair<int64_t, int64_t>>> seen;
  for (int64_t first = 0, end = 0; end < segments; first = end - 1) {
    std::vector<std::pair<int64_t, int64_t>> lengths;
    int64_t tokens = 0;
    for (end = first; end < segments && (tokens < most_tokens || end < first + 2); ++end) {
      lengths.push_back(scaled_lengths(p.cu_seqlens_q[end + 1] - p.cu_seqlens_q[end],
                                       p.cu_seqlens_k[end + 1] - p.cu_seqlens_k[end], tile));
      tokens += std::max(lengths.back().first, lengths.back().second);
    }
    if (!seen.insert(lengths).second && call.tensors.empty() && end < segments) continue;
    runs.push_back({.batch = {first, end - first},
                    .heads = first_heads(call),
                    .name = fmt::format("segments {} to {}, scaled down", first, end - 1),
                    .tile = tile,
                    .spare = end == segments});
  }
  return runs;
}

}  // namespace

CallParts packed_parts(const SavedCall& call) {
  const Params& p = call.params;
  const int64_t heads = call.scores[1];
  const int64_t segments = std::ssize(p.cu_seqlens_q) - 1;
  CallParts parts;
  std::set<std::pair<int64_t, int64_t>> seen;
  double total = 0;
  Indices too_long;
  for (int64_t s = 0; s < segments; ++s) {
    const std::pair lengths(p.cu_seqlens_q[s + 1] - p.cu_seqlens_q[s],
                            p.cu_seqlens_k[s + 1] - p.cu_seqlens_k[s]);
    const int64_t size = std::max({lengths.first * lengths.second, lengths.first, lengths.second});
    total += static_cast<double>(size * heads);
    const bool shortened = size > kLargestPart;
    if (shortened) too_long.push_back(s);
    if (size == 0 || (!seen.insert(lengths).second && call.tensors.empty())) continue;
    for (int64_t h = 0; h < (call.tensors.empty() ? 1 : heads); ++h) {
      parts.faithful.push_back(
          {{s, 1},
           {h, 1},
           {},
           fmt::format("segment {}{}{}", s, heads > 1 ? fmt::format(", head {}", h) : "",
                       shortened ? ", scaled down" : ""),
           1,
           shortened ? kLargestTile : 0});
      if (size <= kQuickSize) parts.quick.push_back(parts.faithful.back());
    }
  }
  if (!too_long.empty()) {
    parts.all_run = false;
    parts.left_out.push_back(
        fmt::format("{} ran only scaled down, being too long", numbered_text("segment", too_long)));
  }
  total = std::max(total, static_cast<double>(call.scores[2] + call.scores[3]));
  add_whole(parts, {.batch = {0, segments}, .heads = {0, heads}, .spare = true}, total);
  if (total <= kQuickSize) return parts;
  // Tiny segments are the cheapest. Longer ones keep each boundary's place in a GPU kernel's tile.
  const std::vector<CallPart> tiny = scaled_runs(call, 8, 256);
  const std::vector<CallPart> tiled = scaled_runs(call, 128, 1024);
  parts.quick.insert(parts.quick.begin(), tiny.begin(), tiny.end());
  for (const auto* runs : {&tiled, &tiny})
    parts.faithful.insert(parts.faithful.begin(), runs->begin(), runs->end());
  return parts;
}

}  // namespace kernfuzz
