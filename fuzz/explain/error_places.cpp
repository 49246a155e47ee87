#include "fuzz/explain/error_places.hpp"

#include <fmt/ranges.h>

#include <bit>
#include <set>

#include "core/base/words.hpp"
#include "core/cases/attention_mask.hpp"
#include "core/cases/row_shape.hpp"

namespace kernfuzz {
namespace {

using Nouns = std::vector<std::string_view>;

bool is_of_keys(const std::string& output) { return output == "grad_k" || output == "grad_v"; }
bool is_of_queries(const std::string& output) {
  return output == "out" || output == "lse" || output == "grad_q";
}

Nouns attention_nouns(const Case& c, const std::string& output) {
  if (output == "grad_bias") return {"batch", "head", "query", "key"};
  if (output == "grad_sinks") return {"head"};
  if (output == "lse") return c.packed() ? Nouns{"head", "token"} : Nouns{"batch", "head", "query"};
  if (!is_of_keys(output) && !is_of_queries(output)) return {};
  if (c.packed()) return {"token", "head", "column"};
  return {"batch", "head", is_of_keys(output) ? "key" : "query", "column"};
}

/// What each dimension counts.
Nouns nouns_of(const Case& c, const std::string& output, size_t rank) {
  Nouns nouns{"row", "column"};
  if (c.op == Op::attention) nouns = attention_nouns(c, output);
  if (c.op == Op::group_norm) {
    nouns = rank == 1 ? Nouns{"channel"} : Nouns{"batch", "channel"};
    nouns.resize(rank, "position");
  }
  if (nouns.empty()) nouns = {"row", "column"};
  while (nouns.size() < rank) nouns.insert(nouns.begin(), "batch");
  return {nouns.end() - static_cast<ptrdiff_t>(rank), nouns.end()};
}

std::string tile_remark(const Indices& indices, int64_t size) {
  constexpr uint64_t kLeastTile = 8;
  const auto count = static_cast<uint64_t>(indices.size());
  const auto first = static_cast<uint64_t>(indices.front());
  if (indices.back() + 1 - indices.front() != std::ssize(indices)) return "";
  if (count >= kLeastTile && std::has_single_bit(count) && first % count == 0)
    return fmt::format(" (one tile of {})", count);
  const uint64_t tile = std::max(std::bit_ceil(count + 1), kLeastTile);
  if (indices.back() + 1 == size && first > 0 && first % tile == 0)
    return fmt::format(" (the tail past a multiple of {})", tile);
  return "";
}

std::string segments_text(const Indices& ends, const Indices& tokens) {
  std::set<int64_t> segments;
  for (const int64_t token : tokens)
    segments.insert(std::ranges::upper_bound(ends, token) - ends.begin() - 1);
  const bool spare = segments.erase(std::ssize(ends) - 1) > 0;
  if (segments.empty()) return " (spare tokens)";
  return fmt::format(" (in {}{})", numbered_text("segment", {segments.begin(), segments.end()}),
                     spare ? ", and spare tokens" : "");
}

bool lies_in_empty_rows(const Case& c, const std::string& output, const Shape& shape,
                        const Indices& wrong) {
  if (c.op != Op::attention || !is_of_queries(output)) return false;
  const AttentionMask mask(c);
  std::set<int64_t> rows;
  for (const Query& query : empty_rows(mask))
    rows.insert(output == "lse" ? mask.lse_index(query) : mask.query_row(query));
  return std::ranges::all_of(
      wrong, [&](int64_t i) { return rows.contains(output == "lse" ? i : i / shape.back()); });
}

}  // namespace

std::string error_places(const Case& c, const std::string& output, const Shape& shape,
                         const Indices& wrong) {
  const int64_t total = element_count(shape);
  if (std::ssize(wrong) == total) return "every element";
  const Nouns nouns = nouns_of(c, output, shape.size());
  const Shape strides = contiguous_strides(shape);
  Names places;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    std::set<int64_t> seen;
    for (const int64_t i : wrong) seen.insert(i / strides[dim] % shape[dim]);
    const Indices indices(seen.begin(), seen.end());
    if (std::ssize(indices) == shape[dim]) continue;
    const bool is_last = indices == Indices{shape[dim] - 1} && shape[dim] > 2;
    places.push_back(is_last ? fmt::format("the last {}", nouns[dim])
                             : numbered_text(nouns[dim], indices));
    places.back() +=
        nouns[dim] == "token"
            ? segments_text(is_of_keys(output) ? c.params.cu_seqlens_k : c.params.cu_seqlens_q,
                            indices)
            : tile_remark(indices, shape[dim]);
  }
  if (lies_in_empty_rows(c, output, shape, wrong)) places.emplace_back("only rows with no key");
  return fmt::format("{} of {}: {}", grouped(std::ssize(wrong)), counted(total, "element"),
                     places.empty() ? "scattered" : fmt::format("{}", fmt::join(places, "; ")));
}

}  // namespace kernfuzz
