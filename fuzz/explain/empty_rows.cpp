#include "fuzz/explain/empty_rows.hpp"

#include <fmt/ranges.h>

#include <map>

#include "core/base/words.hpp"

namespace kernfuzz {
namespace {

/// Layers that empty the row, none of which the others can do without.
std::vector<const MaskLayer*> guilty_layers(const MaskStack& stack, int64_t batch, int64_t head,
                                            int64_t query) {
  std::vector<const MaskLayer*> guilty;
  guilty.reserve(stack.layers.size());
  for (const MaskLayer& layer : stack.layers) guilty.push_back(&layer);
  for (size_t i = guilty.size(); i-- > 0 && guilty.size() > 1;) {
    Flags row(stack.keys, 1);
    for (const MaskLayer* layer : guilty) {
      if (layer == guilty[i]) continue;
      std::transform(row.begin(), row.end(), layer->row(batch, head, query), row.begin(),
                     std::bit_and<uint8_t>());
    }
    if (!contains(row, 1)) guilty.erase(guilty.begin() + static_cast<ptrdiff_t>(i));
  }
  return guilty;
}

Names emptied_by(const MaskStack& stack, const MaskStructure& s, int64_t m, int64_t query) {
  if (stack.keys == 0) return {"a sequence with no keys"};
  Names names;
  for (const MaskLayer* layer : guilty_layers(stack, m / s.heads, m % s.heads, query))
    names.push_back(layer->name);
  // One dense mask may have been made from two.
  const MaskMatrix& matrix = s.matrices[m];
  const KeyRange band = s.band(query);
  const bool by_two_rules = matrix.real_queries[query] != 0 && band.first < band.last &&
                            matrix.allowed > 0 && matrix.documents.empty();
  if (names.size() > 1 || !by_two_rules) return names;
  return {s.causal() ? (s.behind ? "the causal window" : "causal masking") : "the window",
          "key padding"};
}

// Nothing attends to a padding token, so its own key is hidden from every query.
Token token_of(const MaskStructure& s, const MaskMatrix& matrix, int64_t query) {
  if (matrix.allowed == 0 && s.keys > 0 && !contains(matrix.real_keys, 1)) return Token::padding;
  if (s.queries != s.keys && !s.causal()) return Token::unknown;
  const int64_t own = query + (s.queries == s.keys ? 0 : *s.ahead);
  if (own < 0 || own >= s.keys) return Token::unknown;
  return matrix.real_keys[own] != 0 ? Token::real : Token::padding;
}

std::string reason_text(const EmptyRun& run) {
  constexpr std::array<std::string_view, 3> kAdvice{
      "Padding: its own key is masked too. Such a row should give zeros and no gradient.",
      "A real token: its own key is not padding. The mask or the boundaries are probably wrong.",
      "It has no key of its own to tell by. If it is padding it should give zeros; if it is a real "
      "token, the mask, alignment or boundaries are probably wrong."};
  return fmt::format("Emptied by {}{}. {}", listed(run.emptied_by),
                     run.emptied_by.size() > 1 ? " together, and by none alone" : "",
                     kAdvice[static_cast<size_t>(run.token)]);
}

}  // namespace

std::vector<EmptyRun> find_empty_runs(const MaskStack& stack, const MaskStructure& structure) {
  std::vector<EmptyRun> runs;
  for (int64_t m = 0; m < std::ssize(structure.matrices); ++m) {
    for (const int64_t query : structure.matrices[m].empty_rows) {
      EmptyRun run{m, query, 1, emptied_by(stack, structure, m, query),
                   token_of(structure, structure.matrices[m], query)};
      EmptyRun* last = runs.empty() ? nullptr : &runs.back();
      if (last != nullptr && last->matrix == m && last->first + last->count == query &&
          last->emptied_by == run.emptied_by && last->token == run.token) {
        ++last->count;
      } else {
        runs.push_back(std::move(run));
      }
    }
  }
  return runs;
}

std::string empty_runs_text(const std::vector<EmptyRun>& runs, const MaskStructure& structure,
                            const std::string& within) {
  constexpr size_t kMostLines = 12;
  std::map<std::string, std::map<int64_t, Indices>> by_reason;
  for (const EmptyRun& run : runs) {
    Indices& queries = by_reason[reason_text(run)][run.matrix];
    for (int64_t i = 0; i < run.count; ++i) queries.push_back(run.first + i);
  }
  Names lines;
  for (const auto& [reason, matrices] : by_reason) {
    size_t shown = 0;
    for (const auto& [matrix, queries] : matrices) {
      if (shown++ == kMostLines) break;
      const std::string place = within.empty() ? structure.place(matrix) : within;
      lines.push_back(numbered_text("query", queries) + (place.empty() ? "" : " of " + place));
    }
    if (matrices.size() > kMostLines)
      lines.push_back(
          fmt::format("and rows of {} more batch entries or heads", matrices.size() - kMostLines));
    lines.push_back(reason);
  }
  return fmt::format("{}", fmt::join(lines, "\n"));
}

}  // namespace kernfuzz
