#include "fuzz/verify/outline_diff.hpp"

#include <algorithm>
#include <utility>

#include "core/cases/fill.hpp"

namespace kernfuzz {
namespace {

std::vector<uint64_t> statement_keys(const Outline& outline) {
  std::vector<uint64_t> keys;
  keys.reserve(outline.statements.size());
  for (const SourceStatement& statement : outline.statements)
    keys.push_back(hash_text(statement.text));
  return keys;
}

/// For each pair of places, whether a longest common subsequence from there on can do without the
/// old statement.
std::vector<bool> removals_for(std::span<const uint64_t> old, std::span<const uint64_t> now) {
  std::vector<bool> removes(old.size() * now.size());
  std::vector<uint32_t> below(now.size() + 1);
  std::vector<uint32_t> row(now.size() + 1);
  for (size_t i = old.size(); i-- > 0; row.swap(below)) {
    for (size_t j = now.size(); j-- > 0;) {
      row[j] = old[i] == now[j] ? below[j + 1] + 1 : std::max(below[j], row[j + 1]);
      removes[(i * now.size()) + j] = below[j] >= row[j + 1];
    }
  }
  return removes;
}

std::multiset<std::string> device_statements_in(const Outline& outline) {
  std::multiset<std::string> texts;
  for (const SourceStatement& statement : outline.statements) {
    if (statement.kind == StatementKind::code &&
        outline.scopes[statement.scope].runs_on != RunsOn::host)
      texts.insert(statement.text);
  }
  return texts;
}

}  // namespace

std::vector<Hunk> hunks_between(const Outline& before, const Outline& after) {
  std::vector<uint64_t> old = statement_keys(before);
  std::vector<uint64_t> now = statement_keys(after);
  const size_t start = std::ranges::mismatch(old, now).in1 - old.begin();
  old.erase(old.begin(), old.begin() + start);
  now.erase(now.begin(), now.begin() + start);
  for (; !old.empty() && !now.empty() && old.back() == now.back(); now.pop_back()) old.pop_back();
  const std::vector<bool> removes = removals_for(old, now);
  std::vector<Hunk> hunks;
  for (size_t i = 0, j = 0; i < old.size() || j < now.size(); ++i, ++j) {
    const size_t first_old = i;
    const size_t first_new = j;
    while ((i < old.size() || j < now.size()) &&
           (i == old.size() || j == now.size() || old[i] != now[j]))
      ++(j == now.size() || (i < old.size() && removes[(i * now.size()) + j]) ? i : j);
    if (i == first_old && j == first_new) continue;
    hunks.push_back({std::span(before.statements).subspan(start + first_old, i - first_old),
                     std::span(after.statements).subspan(start + first_new, j - first_new)});
  }
  return hunks;
}

bool have_most_in_common(const Outline& before, const Outline& after) {
  const std::multiset<std::string> old = device_statements_in(before);
  const std::multiset<std::string> now = device_statements_in(after);
  Names common;
  std::ranges::set_intersection(old, now, std::back_inserter(common));
  return 2 * common.size() >= std::min(old.size(), now.size());
}

size_t outer_function_of(const Outline& outline, const SourceStatement& statement) {
  size_t scope = statement.opens != 0 ? statement.opens : statement.scope;
  while (outline.scopes[scope].parent != 0) scope = outline.scopes[scope].parent;
  return scope;
}

std::map<size_t, std::string> function_texts_in(const Outline& outline) {
  std::map<size_t, std::string> texts;
  for (const SourceStatement& statement : outline.statements) {
    if (const size_t function = outer_function_of(outline, statement); function != 0)
      texts[function] += statement.text;
  }
  return texts;
}

}  // namespace kernfuzz
