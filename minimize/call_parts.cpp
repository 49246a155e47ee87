#include "minimize/call_parts.hpp"

#include <fmt/format.h>

#include <set>

namespace kernfuzz {
namespace {

// In scores, or elements of x. The oracle takes about a second for 2^23 scores.
constexpr int64_t kQuickSize = 1 << 16;
constexpr int64_t kLargestPart = 1 << 25;
constexpr int64_t kRowBlock = 1 << 20;

void add_whole(CallParts& parts, const CallPart& whole, double size) {
  if (size > kLargestPart) {
    parts.left_out = "the whole input was not run in one call, only its parts";
  } else if (parts.faithful.size() == 1 && parts.faithful[0].batch == whole.batch &&
             parts.faithful[0].heads == whole.heads) {
    parts.faithful[0].name.clear();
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
  add_whole(parts, {{0, batch}, {0, heads}, {0, queries}},
            static_cast<double>(batch * heads) * static_cast<double>(queries * keys));
  return parts;
}

CallParts packed_parts(const SavedCall& call) {
  const Params& p = call.params;
  const int64_t heads = call.scores[1];
  const int64_t segments = std::ssize(p.cu_seqlens_q) - 1;
  CallParts parts;
  std::set<std::pair<int64_t, int64_t>> seen;
  double total = 0;
  for (int64_t s = 0; s < segments; ++s) {
    const std::pair lengths(p.cu_seqlens_q[s + 1] - p.cu_seqlens_q[s],
                            p.cu_seqlens_k[s + 1] - p.cu_seqlens_k[s]);
    const int64_t size = std::max({lengths.first * lengths.second, lengths.first, lengths.second});
    total += static_cast<double>(size * heads);
    if (size == 0 || size > kLargestPart || (!seen.insert(lengths).second && call.tensors.empty()))
      continue;
    for (int64_t h = 0; h < (call.tensors.empty() ? 1 : heads); ++h) {
      parts.faithful.push_back(
          {{s, 1},
           {h, 1},
           {},
           fmt::format("segment {}{}", s, heads > 1 ? fmt::format(", head {}", h) : "")});
      if (size <= kQuickSize) parts.quick.push_back(parts.faithful.back());
    }
  }
  add_whole(parts, {{0, segments}, {0, heads}},
            std::max(total, static_cast<double>(call.scores[2] + call.scores[3])));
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
