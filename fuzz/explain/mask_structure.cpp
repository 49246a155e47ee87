#include "fuzz/explain/mask_structure.hpp"

#include <fmt/ranges.h>

#include <cstring>
#include <map>
#include <numeric>
#include <utility>

#include "core/base/words.hpp"

namespace kernfuzz {
namespace {

struct RowSpan {
  int64_t first = 0;  ///< Its first and last allowed keys, if `count` is not 0.
  int64_t last = 0;
  int64_t count = 0;
};

using RowSpans = std::vector<RowSpan>;

RowSpans scan_matrix(const MaskStack& stack, int64_t batch, int64_t head, MaskMatrix& matrix) {
  RowSpans spans(stack.queries);
  Flags& seen = matrix.real_keys = Flags(stack.keys);
  Flags row;
  const bool rows_differ = stack.extent(2) > 1;
  for (int64_t i = 0; i < stack.queries; ++i) {
    RowSpan& span = spans[i] = spans[0];
    if (i == 0 || rows_differ) {
      stack.read_row(batch, head, i, row);
      std::transform(seen.begin(), seen.end(), row.begin(), seen.begin(), std::bit_or<uint8_t>());
      span.count = std::accumulate(row.begin(), row.end(), 0U);
    }
    if (span.count == 0) {
      matrix.empty_rows.push_back(i);
      continue;
    }
    span.first = static_cast<const uint8_t*>(std::memchr(row.data(), 1, row.size())) - row.data();
    span.last = static_cast<const uint8_t*>(memrchr(row.data(), 1, row.size())) - row.data();
    matrix.allowed += span.count;
  }
  return spans;
}

// A document starts at a token that no allowed entry reaches across.
Indices find_documents(const RowSpans& spans) {
  const int64_t count = std::ssize(spans);
  Indices earliest(count + 1, count);
  for (int64_t i = count - 1; i >= 0; --i)
    earliest[i] = std::min(earliest[i + 1], spans[i].count > 0 ? spans[i].first : count);
  Indices starts;
  int64_t latest = -1;
  for (int64_t i = 0; i < count; ++i) {
    if (spans[i].count == 0) continue;
    if (latest >= 0 && latest < i && earliest[i] >= i) starts.push_back(i);
    latest = std::max(latest, spans[i].last);
  }
  return starts;
}

/// For each query, how many keys the rules leave it if it is real.
Indices promised_keys(const MaskStructure& structure, const MaskMatrix& matrix) {
  Indices before(structure.keys + 1);
  for (int64_t j = 0; j < structure.keys; ++j) before[j + 1] = before[j] + matrix.real_keys[j];
  Indices counts(structure.queries);
  for (int64_t i = 0; i < structure.queries; ++i) {
    const KeyRange range = structure.reach(matrix, i);
    counts[i] = before[range.last] - before[range.first];
  }
  return counts;
}

// The rules are fitted so as to allow all that the mask does, so counting is enough.
int64_t count_holes(const MaskStructure& structure, const std::vector<RowSpans>& spans) {
  int64_t holes = 0;
  for (size_t m = 0; m < spans.size(); ++m) {
    const Indices promised = promised_keys(structure, structure.matrices[m]);
    for (int64_t i = 0; i < structure.queries; ++i)
      holes += spans[m][i].count > 0 ? promised[i] - spans[m][i].count : 0;
  }
  return holes;
}

void fit_band(MaskStructure& structure, const std::vector<RowSpans>& spans) {
  for (const RowSpans& rows : spans) {
    for (int64_t i = 0; i < structure.queries; ++i) {
      if (rows[i].count == 0) continue;
      structure.ahead = std::max(structure.ahead, std::optional(rows[i].last - i));
      structure.behind = std::max(structure.behind, std::optional(i - rows[i].first));
    }
  }
  structure.holes = count_holes(structure, spans);
}

void fit_documents(MaskStructure& structure, const std::vector<RowSpans>& spans) {
  if (structure.holes == 0 || structure.queries != structure.keys) return;
  MaskStructure split = structure;
  for (size_t m = 0; m < spans.size(); ++m) split.matrices[m].documents = find_documents(spans[m]);
  split.holes = count_holes(split, spans);
  // Any sparse mask falls into blocks by chance.
  if (split.holes == 0) structure = std::move(split);
}

// Any mask lies within some band. A side counts only if it accounts for much of what is masked.
void drop_idle_sides(MaskStructure& structure, const std::vector<RowSpans>& spans) {
  for (std::optional<int64_t>* side : {&structure.behind, &structure.ahead}) {
    const std::optional<int64_t> fitted = std::exchange(*side, std::nullopt);
    const int64_t holes = count_holes(structure, spans);
    if (4 * (holes - structure.holes) > structure.holes) {
      *side = fitted;
    } else {
      structure.holes = holes;
    }
  }
}

void settle_padding(MaskStructure& structure) {
  for (MaskMatrix& matrix : structure.matrices) {
    const Indices promised = promised_keys(structure, matrix);
    matrix.real_queries = Flags(structure.queries, 1);
    for (const int64_t i : matrix.empty_rows) matrix.real_queries[i] = promised[i] == 0 ? 1 : 0;
    for (int64_t j = 0; j < structure.keys; ++j) {
      const bool beyond = (structure.ahead && j >= structure.queries + *structure.ahead) ||
                          (structure.behind && j < -*structure.behind);
      if (beyond) matrix.real_keys[j] = 1;
    }
  }
}

std::string band_text(const MaskStructure& s) {
  if (!s.causal()) {
    if (s.behind) {
      return s.ahead ? fmt::format("window [{}, {}]", *s.behind, *s.ahead)
                     : fmt::format("no key before i{:+}", -*s.behind);
    }
    return s.ahead ? fmt::format("no key after i{:+}", *s.ahead) : "";
  }
  std::string text = "causal";
  if (s.queries != s.keys) text += s.ahead == 0 ? " (top-left)" : " (bottom-right)";
  return s.behind ? text + " with a window of " + counted(*s.behind + *s.ahead + 1, "key") : text;
}

Names padding_phrases(const MaskMatrix& matrix, int64_t tokens) {
  const Flags& keys = matrix.real_keys;
  const int64_t left = std::ranges::find(keys, 1) - keys.begin();
  if (left == std::ssize(keys)) return {"every key masked"};
  const int64_t right = std::find(keys.rbegin(), keys.rend(), 1) - keys.rbegin();
  Names phrases;
  if (left > 0) phrases.push_back(fmt::format("left padding {}", left));
  if (right > 0) phrases.push_back(fmt::format("right padding {}", right));
  if (const int64_t inner = std::ranges::count(keys, 0) - left - right; inner > 0)
    phrases.push_back(counted(inner, "masked key"));
  if (const int64_t padded = std::ranges::count(matrix.real_queries, 0); padded > 0)
    phrases.push_back(counted(padded, "masked query"));
  if (matrix.documents.empty()) return phrases;
  Names lengths;
  int64_t start = left;
  for (const int64_t next : matrix.documents)
    lengths.push_back(std::to_string(next - std::exchange(start, next)));
  lengths.push_back(std::to_string(tokens - right - start));
  phrases.push_back(fmt::format("documents of {} tokens", listed(lengths)));
  return phrases;
}

}  // namespace

KeyRange MaskStructure::band(int64_t query) const {
  const KeyRange range{behind ? std::max<int64_t>(query - *behind, 0) : 0,
                       ahead ? std::min(query + *ahead + 1, keys) : keys};
  return range.first < range.last ? range : KeyRange{0, 0};
}

KeyRange MaskStructure::reach(const MaskMatrix& matrix, int64_t query) const {
  KeyRange range = band(query);
  const auto next = std::ranges::upper_bound(matrix.documents, query);
  if (next != matrix.documents.begin()) range.first = std::max(range.first, *std::prev(next));
  if (next != matrix.documents.end()) range.last = std::min(range.last, *next);
  return range.first < range.last ? range : KeyRange{0, 0};
}

std::string MaskStructure::place(int64_t matrix) const {
  Names parts;
  if (std::ssize(matrices) > heads) parts.push_back(fmt::format("batch {}", matrix / heads));
  if (heads > 1) parts.push_back(fmt::format("head {}", matrix % heads));
  return fmt::format("{}", fmt::join(parts, ", "));
}

MaskStructure find_structure(const MaskStack& stack) {
  MaskStructure structure{stack.queries, stack.keys, stack.extent(1)};
  std::vector<RowSpans> spans(stack.extent(0) * structure.heads);
  for (int64_t m = 0; m < std::ssize(spans); ++m) {
    spans[m] = scan_matrix(stack, m / structure.heads, m % structure.heads,
                           structure.matrices.emplace_back());
  }
  fit_band(structure, spans);
  fit_documents(structure, spans);
  drop_idle_sides(structure, spans);
  settle_padding(structure);
  return structure;
}

std::string structure_text(const MaskStructure& structure) {
  constexpr size_t kMostPhrases = 10;
  const auto count = std::ssize(structure.matrices);
  std::map<std::string, Indices> holders;
  Names order;
  for (int64_t m = 0; m < count && structure.queries > 0; ++m) {
    for (const std::string& phrase : padding_phrases(structure.matrices[m], structure.keys)) {
      if (!holders.contains(phrase)) order.push_back(phrase);
      holders[phrase].push_back(m);
    }
  }
  Names parts;
  if (const std::string band = band_text(structure); !band.empty()) parts.push_back(band);
  for (const std::string& phrase : std::span(order).first(std::min(order.size(), kMostPhrases))) {
    const Indices& where = holders[phrase];
    Indices batches;
    for (const int64_t m : where) batches.push_back(m / structure.heads);
    batches.erase(std::unique(batches.begin(), batches.end()), batches.end());
    const bool every_head = std::ssize(where) == std::ssize(batches) * structure.heads;
    parts.push_back(std::ssize(where) == count
                        ? phrase
                        : fmt::format("{} in {}{}", phrase, every_head ? "" : "some heads of ",
                                      numbered_text("batch", batches)));
  }
  if (order.size() > kMostPhrases)
    parts.push_back(fmt::format("and {} more such", order.size() - kMostPhrases));
  if (structure.holes > 0)
    parts.push_back(counted(structure.holes, "entry") + " masked by no simple rule");
  return parts.empty() ? "nothing is masked" : fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace kernfuzz
