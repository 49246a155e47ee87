// An attention case, and the places in its results, for people.
#include <fmt/ranges.h>
#include <algorithm>
#include <set>
#include "core/base/words.hpp"
#include "fuzz/explain/presenter.hpp"
#include "ops/attention/hooks.hpp"

namespace kernfuzz {
namespace {

std::string keys_text(const Case& c) { return " with " + counted(attention_shape(c).keys, "key"); }

Visibility visibility_of(const AttentionMask& mask, const Query& query, int64_t key) {
  const KeyRange band = mask.band(query);
  if (key < band.first || key >= band.last || !mask.unmasked(query, key)) return Visibility::masked;
  return mask.bias(query, key) <= -kMaskLike ? Visibility::biased : Visibility::seen;
}

// Of one head: the first with an empty row, or else the first with anything masked.
std::optional<MaskView> attention_mask_view(const Case& c) {
  const AttentionMask mask(c);
  const bool dense = !is_ragged(c);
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
  if (!shown) return std::nullopt;
  const auto query_at = [&](int64_t index) { return Query{shown->sequence, shown->head, index}; };
  std::vector<bool> is_empty(shown->sequence.queries);
  for (int64_t i = 0; i < std::ssize(is_empty); ++i) is_empty[i] = mask.first_key(query_at(i)) < 0;
  std::string caption = "Mask";
  if (mask.shape().sequences * mask.shape().heads > 1) {
    caption += fmt::format(" of {} {}, head {}", is_packed(c) ? "segment" : "batch entry",
                           shown->sequence.index, shown->head);
  }
  return MaskView{caption,
                  shown->sequence.queries,
                  keys_of(*shown),
                  "query",
                  "key",
                  [mask, is_empty, head = *shown](int64_t i, int64_t key) {
                    return is_empty[i] ? Visibility::in_empty_row
                                       : visibility_of(mask, {head.sequence, head.head, i}, key);
                  }};
}

constexpr int64_t kShownQueries = 24;
constexpr int64_t kShownKeys = 32;

char cell(const AttentionMask& mask, const Query& query, int64_t key) {
  const Visibility visibility = visibility_of(mask, query, key);
  return visibility == Visibility::seen ? '#' : (visibility == Visibility::biased ? '-' : '.');
}

// The first head with an empty row; or else the first with anything masked.
std::optional<Query> telling_query(const AttentionMask& mask) {
  if (const std::vector<Query> empty = empty_rows(mask); !empty.empty()) return empty.front();
  std::optional<Query> found;
  mask.for_each_query([&](const Query& query) {
    for (int64_t key = 0; !found && key < std::min(query.sequence.keys, kShownKeys); ++key) {
      if (cell(mask, query, key) != '#') found = query;
    }
  });
  return found;
}

std::string attention_mask_picture(const Case& c) {
  const AttentionMask mask(c);
  const std::optional<Query> shown = telling_query(mask);
  if (!shown || shown->sequence.queries > kShownQueries || shown->sequence.keys > kShownKeys)
    return "";
  Query query = *shown;
  std::string text = "  keys ";
  for (int64_t key = 0; key < query.sequence.keys; ++key) text += fmt::format(" {}", key % 10);
  if (mask.shape().sequences * mask.shape().heads > 1) {
    text += fmt::format("   ({} {}, head {})", is_packed(c) ? "segment" : "batch",
                        query.sequence.index, query.head);
  }
  for (query.index = 0; query.index < query.sequence.queries; ++query.index) {
    std::string cells;
    for (int64_t key = 0; key < query.sequence.keys; ++key) cells += {' ', cell(mask, query, key)};
    const char* remark =
        contains(cells, '-') ? "   <- only keys with a mask-like bias" : "   <- no key";
    text += fmt::format("\n  q{:<4}{}{}", query.index, cells, contains(cells, '#') ? "" : remark);
  }
  return text + "\n";
}

bool is_of_keys(const std::string& output) { return output == "grad_k" || output == "grad_v"; }

bool is_of_queries(const std::string& output) {
  return output == "out" || output == "lse" || output == "grad_q";
}

Words attention_nouns(const Case& c, const std::string& output, size_t /*rank*/) {
  if (output == "grad_bias") return {"batch", "head", "query", "key"};
  if (output == "grad_sinks") return {"head"};
  if (output == "lse")
    return is_packed(c) ? Words{"head", "token"} : Words{"batch", "head", "query"};
  if (!is_of_keys(output) && !is_of_queries(output)) return {};
  if (is_paged(c) && is_of_keys(output)) return {"page", "head", "slot", "column"};
  if (is_packed(c)) return {"token", "head", "column"};
  return {"batch", "head", is_of_keys(output) ? "key" : "query", "column"};
}

std::string segments_text(const Case& c, const std::string& output, std::string_view noun,
                          const Indices& tokens) {
  if (noun != "token") return "";
  const Indices& ends = is_of_keys(output) ? c.params.cu_seqlens_k : c.params.cu_seqlens_q;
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
  if (!is_of_queries(output)) return false;
  const AttentionMask mask(c);
  std::set<int64_t> rows;
  for (const Query& query : empty_rows(mask))
    rows.insert(output == "lse" ? mask.lse_index(query) : mask.query_row(query));
  return std::ranges::all_of(
      wrong, [&](int64_t i) { return rows.contains(output == "lse" ? i : i / shape.back()); });
}

}  // namespace

const Presenter* attention_presenter() {
  static const Presenter hooks{.other_sizes = keys_text,
                               .mask_picture = attention_mask_picture,
                               .mask_view = attention_mask_view,
                               .nouns = attention_nouns,
                               .place_remark = segments_text,
                               .lies_in_empty_rows = lies_in_empty_rows};
  return &hooks;
}

}  // namespace kernfuzz
