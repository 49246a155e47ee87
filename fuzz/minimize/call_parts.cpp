#include "fuzz/minimize/call_parts.hpp"

#include <fmt/format.h>

#include <set>

#include "core/base/words.hpp"
#include "fuzz/minimize/packed_scaling.hpp"

namespace kernfuzz {
namespace {

// In scores, or elements of x. The oracle takes about a second for 2^23 scores.
constexpr int64_t kQuickSize = 1 << 16;
constexpr int64_t kLargestPart = 1 << 25;
constexpr int64_t kRowBlock = 1 << 20;
// A segment of under 4,096 tokens fits in a part.
constexpr int64_t kLargestTile = 1 << 11;
constexpr int64_t kMostPairs = 8;

/// Two heads of K and V, with the query heads that use them.
Stretch first_heads(const SavedCall& call) {
  const int64_t heads = call.scores[1];
  int64_t group = 1;
  for (const char* name : {"k", "v"}) {
    if (call.tensors.contains(name)) group = heads / call.tensors.at(name).shape[1];
  }
  return {0, std::min(heads, 2 * group)};
}

void add_whole(CallParts& parts, const CallPart& whole, double size) {
  if (size > kLargestPart) {
    parts.left_out.emplace_back("the whole input is too large to run in one call");
    parts.all_run = parts.all_run && !parts.faithful.empty();
  } else if (parts.faithful.size() == 1 && parts.faithful[0].batch == whole.batch &&
             parts.faithful[0].heads == whole.heads) {
    parts.faithful[0].name.clear();
    parts.faithful[0].spare = whole.spare;
  } else {
    parts.faithful.push_back(whole);
    if (size <= kQuickSize) parts.quick.push_back(whole);
  }
}

/// Neighbouring queries with all their keys: rows do not depend on each other.
CallPart some_queries(CallPart part, int64_t around, int64_t count) {
  count = std::min(count, part.rows.count);
  part.rows = {std::clamp<int64_t>(around - count / 2, 0, part.rows.count - count), count};
  part.name += fmt::format("{}queries {} to {}", part.name.empty() ? "" : ", ", part.rows.first,
                           part.rows.first + count - 1);
  return part;
}

void add_matrix(const SavedCall& call, const CallPart& part, const MaskMatrix* matrix,
                CallParts& parts) {
  const auto [batch, heads, queries, keys] = call.scores;
  const bool whole_rows = call.params.causal != Causal::none || call.params.window != Window{};
  std::set<int64_t> places{0, queries - 1};
  if (matrix != nullptr && !matrix->empty_rows.empty()) places.insert(matrix->empty_rows.back());
  for (const auto& [limit, list] :
       {std::pair{kLargestPart, &parts.faithful}, {kQuickSize, &parts.quick}}) {
    if (queries * keys <= limit || (whole_rows && queries * keys <= kLargestPart)) {
      list->push_back(part);
      continue;
    }
    const int64_t count = std::max<int64_t>(limit / keys, 2);
    // A band is measured from the first query, so with one only the start can be cut out.
    for (const int64_t place : places) {
      if (!whole_rows || (place == 0 && call.params.causal != Causal::bottom_right))
        list->push_back(some_queries(part, place, count));
    }
  }
}

/// Some queries of neighbouring batch entries, in which a kernel may mix up two masks.
void add_pairs(const SavedCall& call, CallParts& parts) {
  const auto [batch, heads, queries, keys] = call.scores;
  const Stretch some_heads = first_heads(call);
  const bool banded = call.params.causal != Causal::none || call.params.window != Window{};
  const int64_t count = std::min(kRowBlock / (some_heads.count * keys), queries);
  if (count == 0 || (count < queries && call.params.causal == Causal::bottom_right)) return;
  for (int64_t b = 0; b < std::clamp<int64_t>(batch - 1, 1, kMostPairs); ++b) {
    const CallPart pair{{b, std::min<int64_t>(batch, 2)},
                        some_heads,
                        {0, queries},
                        fmt::format("batch {} to {}, heads 0 to {}", b, std::min(b + 1, batch - 1),
                                    some_heads.count - 1)};
    if (pair.combines())
      parts.faithful.push_back(some_queries(pair, banded ? 0 : queries - 1, count));
  }
}

CallParts dense_parts(const SavedCall& call) {
  const auto [batch, heads, queries, keys] = call.scores;
  const MaskStructure& s = call.structure;
  const bool biased = std::ranges::any_of(
      call.masks, [](const SavedMask& m) { return m.values == MaskValues::bias; });
  const bool only_rules = call.tensors.empty() && !biased && s.holes == 0;
  CallParts parts;
  std::vector<const MaskMatrix*> seen;
  for (const bool with_empty_rows : {true, false}) {
    for (int64_t m = 0; m < batch * heads; ++m) {
      const auto [b, h] = std::pair(m / heads, m % heads);
      const MaskMatrix* matrix = s.matrices.empty()
                                     ? nullptr
                                     : &s.matrices[(b * s.heads + h % s.heads) % s.matrices.size()];
      if ((matrix != nullptr && !matrix->empty_rows.empty()) != with_empty_rows) continue;
      if (only_rules &&
          std::ranges::any_of(seen, [&](const MaskMatrix* old) { return *old == *matrix; }))
        continue;
      seen.push_back(matrix);
      const std::string head = heads > 1 ? fmt::format("{}head {}", batch > 1 ? ", " : "", h) : "";
      add_matrix(
          call,
          {{b, 1}, {h, 1}, {0, queries}, (batch > 1 ? fmt::format("batch {}", b) : "") + head},
          matrix, parts);
    }
  }
  if (queries * keys > kLargestPart) {
    parts.all_run = false;
    parts.left_out.push_back(
        fmt::format("a head of {} x {} scores is too large to run on all its queries",
                    grouped(queries), grouped(keys)));
  }
  const double size = static_cast<double>(batch * heads) * static_cast<double>(queries * keys);
  if (size > kLargestPart) add_pairs(call, parts);
  add_whole(parts, {{0, batch}, {0, heads}, {0, queries}}, size);
  return parts;
}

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

// A batch entry is what one row of a modulation serves, or one image.
CallParts row_parts(const SavedCall& call) {
  const Shape& shape = call.tensors.at("x").shape;
  const int64_t elements = element_count(shape);
  const bool by_image = call.op == Op::group_norm || call.params.axis != -1;
  int64_t batch = by_image ? shape[0] : 1;
  for (const char* name : {"mod_scale", "mod_shift"}) {
    if (call.tensors.contains(name))
      batch = std::max<int64_t>(element_count(call.tensors.at(name).shape) / shape.back(), 1);
  }
  const int64_t rows = by_image ? 1 : elements / shape.back() / batch;
  const int64_t block = by_image ? 1 : std::max<int64_t>(kRowBlock / shape.back(), 1);
  const bool can_split = elements > kRowBlock && (call.op != Op::softmax || !by_image);
  CallParts parts;
  for (int64_t b = 0; can_split && b < batch; ++b) {
    for (int64_t first = 0; first < rows; first += block) {
      const int64_t count = std::min(block, rows - first);
      parts.faithful.push_back(
          {{b, 1},
           {},
           {first, count},
           by_image ? fmt::format("batch {}", b)
                    : fmt::format("rows {} to {}", b * rows + first, b * rows + first + count - 1),
           batch});
    }
  }
  add_whole(parts, {{0, batch}, {0, 1}, {0, rows}, "", batch}, static_cast<double>(elements));
  return parts;
}

}  // namespace

CallParts parts_of(const SavedCall& call) {
  const bool has_scores = call.op == Op::attention || !call.masks.empty();
  CallParts parts =
      call.packed() ? packed_parts(call) : (has_scores ? dense_parts(call) : row_parts(call));
  if (parts.quick.empty()) parts.quick = parts.faithful;
  return parts;
}

}  // namespace kernfuzz
