#include "fuzz/verify/outline.hpp"

#include <algorithm>

namespace kernfuzz {

void Outline::add(SourceStatement statement) {
  const bool counts =
      statement.kind == StatementKind::code || statement.kind == StatementKind::declaration;
  for (size_t i = statement.scope; counts && i != 0; i = scopes[i].parent) {
    SourceScope& scope = scopes[i];
    scope.body = {scope.body.first == 0 ? statement.lines.first
                                        : std::min(scope.body.first, statement.lines.first),
                  std::max(scope.body.last, statement.lines.last)};
    scope.has_code |= statement.kind == StatementKind::code && statement.skipped == Skipped::no;
  }
  if (statement.kind == StatementKind::code)
    scopes[statement.scope].own_code.push_back(statement.lines);
  statements.push_back(std::move(statement));
}

size_t Outline::open_scope(ScopeKind kind, size_t parent) {
  scopes.push_back({kind, scopes[parent].runs_on, parent});
  return scopes.size() - 1;
}

size_t Outline::function_of(size_t scope) const {
  while (scopes[scope].kind == ScopeKind::branch) scope = scopes[scope].parent;
  return scope;
}

}  // namespace kernfuzz
