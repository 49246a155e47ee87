#include <fmt/format.h>
#include <set>
#include "core/base/words.hpp"
#include "ops/shared/saved_parts.hpp"

namespace kernfuzz {
namespace {

constexpr int64_t kMostPairs = 8;

/// Whether what a query sees depends on how many come before it,
bool counts_queries(const SavedCall& call) {
  const Params& p = call.params;
  return p.causal != Causal::none || p.window != Window{} || p.chunk > 0 || p.block_rows > 0 ||
         p.diagonal != 0 || p.rope_theta != 0 || call.tensors.contains("cos");
}
/// and on how many come after it.
bool counts_from_the_end(const Params& p) {
  return p.causal == Causal::bottom_right || p.diagonal != 0;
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
  const bool whole_rows = counts_queries(call);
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
      if (!whole_rows || (place == 0 && !counts_from_the_end(call.params)))
        list->push_back(some_queries(part, place, count));
    }
  }
}

/// Some queries of neighbouring batch entries, in which a kernel may mix up two masks.
void add_pairs(const SavedCall& call, CallParts& parts) {
  const auto [batch, heads, queries, keys] = call.scores;
  const Stretch some_heads = first_heads(call);
  const bool banded = counts_queries(call);
  const int64_t count = std::min(kRowBlock / (some_heads.count * keys), queries);
  if (count == 0 || (count < queries && counts_from_the_end(call.params))) return;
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

}  // namespace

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

Stretch first_heads(const SavedCall& call) {
  const int64_t heads = call.scores[1];
  int64_t group = 1;
  for (const char* name : {"k", "v"}) {
    if (call.tensors.contains(name)) group = heads / call.tensors.at(name).shape[1];
  }
  return {0, std::min(heads, 2 * group)};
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

}  // namespace kernfuzz
