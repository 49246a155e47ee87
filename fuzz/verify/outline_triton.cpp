#include <algorithm>

#include "fuzz/verify/outline_tokens.hpp"

namespace kernfuzz {
namespace {

/// Up to the end of the line, or of the last line that brackets join to it.
SourceTokens first_python_statement(SourceTokens tokens) {
  size_t end = 0;
  for (int depth = 0; end < tokens.size() && (end == 0 || depth > 0 || !tokens[end].starts_line);)
    depth += nesting_of(tokens[end++]);
  return tokens.first(end);
}

StatementKind kind_in_triton(SourceTokens tokens) {
  const auto has = [&](const char* word) { return contains(tokens, std::string_view(word)); };
  if (tokens.back().is_string() && tokens.size() <= 2) return StatementKind::inert;
  if (has("pass") || has("assert") || has("static_assert") || has("static_print") ||
      has("device_assert") || (tokens.size() == 2 && has("else")))
    return StatementKind::inert;
  // Neither `N: tl.constexpr = 4` nor `y = x` makes an operation.
  const bool only_names = std::ranges::all_of(tokens, [](const SourceToken& token) {
    return token.is_name() || token == "=" || token == "," || token == ".";
  });
  return has("constexpr") || (only_names && has("=")) ? StatementKind::declaration
                                                      : StatementKind::code;
}

struct IndentedBlock {
  int64_t column;  ///< Of its head.
  size_t scope;
};

}  // namespace

Outline outline_triton(std::string_view text) {
  const std::vector<SourceToken> all = tokens_of(text, Syntax::python);
  Outline outline;
  std::vector<IndentedBlock> open{{-1, 0}};
  bool is_jitted = false;
  for (SourceTokens rest = all; !rest.empty();) {
    const SourceTokens tokens = first_python_statement(rest);
    rest = rest.subspan(tokens.size());
    while (open.back().column >= tokens[0].column) open.pop_back();
    const size_t scope = open.back().scope;
    SourceStatement statement = statement_of(tokens, kind_in_triton(tokens), scope);
    statement.assigns_or_returns = tokens[0] == "return";
    if (tokens.size() > 1 && tokens[0] == "def") {
      statement.kind = StatementKind::declaration;
      statement.opens = outline.open_scope(ScopeKind::function, scope);
      SourceScope& function = outline.scopes.back();
      function.name = tokens[1].text;
      function.whole = statement.lines;
      if (is_jitted) function.runs_on = RunsOn::device;
      open.push_back({tokens[0].column, statement.opens});
    } else if (tokens.back() == ":" && scope != 0) {
      // An elif is the first statement of an else.
      if (tokens[0] == "elif") statement.scope = outline.open_scope(ScopeKind::branch, scope);
      open.push_back({tokens[0].column, outline.open_scope(ScopeKind::branch, statement.scope)});
    }
    is_jitted = tokens[0] == "@" && (is_jitted || contains(statement.uses, "jit"));
    outline.add(std::move(statement));
  }
  for (SourceScope& scope : outline.scopes)
    scope.whole.last = std::max(scope.whole.last, scope.body.last);
  return outline;
}

}  // namespace kernfuzz
