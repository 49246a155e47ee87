#include <algorithm>

#include "cli/report/html_grid.hpp"
#include "cli/report/html_parts.hpp"
#include "core/cases/attention_mask.hpp"
#include "core/cases/row_shape.hpp"

namespace kernfuzz {
namespace {

// The later ones are the more telling.
enum class Visibility : uint8_t { seen, partly, masked, biased, in_empty_row };
constexpr std::array<Shade, 5> kMaskShades{{{"seen", "allowed"},
                                            {"part", "partly allowed"},
                                            {"masked", "masked"},
                                            {"biased", "huge negative bias"},
                                            {"empty", "a row with nothing allowed"}}};

size_t pooled_visibility(const Block& block,
                         const std::function<Visibility(int64_t, int64_t)>& visibility) {
  Visibility least = Visibility::in_empty_row;
  Visibility most = Visibility::seen;
  for (int64_t row = block.first_row; row < block.last_row; ++row) {
    for (int64_t column = block.first_column; column < block.last_column; ++column) {
      const Visibility own = visibility(row, column);
      least = std::min(least, own);
      most = std::max(most, own);
    }
  }
  return static_cast<size_t>(least == Visibility::seen && most != Visibility::seen &&
                                     most != Visibility::in_empty_row
                                 ? Visibility::partly
                                 : most);
}

Visibility visibility_of(const AttentionMask& mask, const Query& query, int64_t key) {
  const KeyRange band = mask.band(query);
  if (key < band.first || key >= band.last || !mask.unmasked(query, key)) return Visibility::masked;
  return mask.bias(query, key) <= -kMaskLike ? Visibility::biased : Visibility::seen;
}

// Of one head: the first with an empty row, or else the first with anything masked.
std::string attention_mask_html(const Case& c) {
  const AttentionMask mask(c);
  const bool dense = !c.packed() && !c.paged();
  const auto keys_of = [&](const Query& q) { return dense ? mask.shape().keys : q.sequence.keys; };
  std::optional<Query> shown;
  bool has_empty_row = false;
  mask.for_each_query([&](const Query& query) {
    if (has_empty_row || keys_of(query) == 0) return;
    has_empty_row = mask.first_key(query) < 0;
    if (has_empty_row) shown = query;
    for (int64_t key = 0; !shown && key < keys_of(query); ++key) {
      if (visibility_of(mask, query, key) != Visibility::seen) shown = query;
    }
  });
  if (!shown) return "";
  const auto query_at = [&](int64_t index) { return Query{shown->sequence, shown->head, index}; };
  std::vector<bool> is_empty(shown->sequence.queries);
  for (int64_t i = 0; i < std::ssize(is_empty); ++i) is_empty[i] = mask.first_key(query_at(i)) < 0;
  std::string caption = "Mask";
  if (mask.shape().sequences * mask.shape().heads > 1) {
    caption += fmt::format(" of {} {}, head {}", c.packed() ? "segment" : "batch entry",
                           shown->sequence.index, shown->head);
  }
  const auto shade_of = [&](const Block& block) {
    return pooled_visibility(block, [&](int64_t i, int64_t key) {
      return is_empty[i] ? Visibility::in_empty_row : visibility_of(mask, query_at(i), key);
    });
  };
  return grid_html(
      {caption, shown->sequence.queries, keys_of(*shown), "query", "key", kMaskShades, shade_of});
}

std::string softmax_mask_html(const Case& c) {
  const std::vector<bool> live = live_logits(c);
  if (!contains(live, false)) return "";
  const Rows rows = rows_of(c);
  std::vector<bool> is_empty(rows.count, true);
  for (int64_t row = 0; row < rows.count; ++row) {
    for (int64_t j = 0; j < rows.width && is_empty[row]; ++j)
      is_empty[row] = !live[rows.at(row, j)];
  }
  const auto shade_of = [&](const Block& block) {
    return pooled_visibility(block, [&](int64_t row, int64_t j) {
      return is_empty[row] ? Visibility::in_empty_row
                           : (live[rows.at(row, j)] ? Visibility::seen : Visibility::masked);
    });
  };
  return grid_html({"Mask", rows.count, rows.width, "row", "entry", kMaskShades, shade_of});
}

}  // namespace

std::string mask_html(const Case& c) {
  if (c.expect_error) return "";
  if (c.op == Op::attention) return attention_mask_html(c);
  return c.op == Op::softmax ? softmax_mask_html(c) : "";
}

}  // namespace kernfuzz
