#include "fuzz/verify/outline_heads.hpp"

#include <algorithm>
#include <cctype>
#include <utility>

namespace kernfuzz {
namespace {

/// Without `template <...>`, and with nothing between brackets.
std::vector<SourceToken> top_level_of(SourceTokens tokens) {
  std::vector<SourceToken> top;
  int depth = 0;
  int angles = 0;
  for (const SourceToken& token : tokens) {
    const int before = std::exchange(depth, depth + nesting_of(token));
    if (std::min(before, depth) > 0) continue;
    if (angles > 0 || (token == "<" && !top.empty() && top.back() == "template")) {
      angles += token == "<" ? 1 : (token == ">" ? -1 : 0);
    } else {
      top.push_back(token);
    }
  }
  return top;
}

bool has_any(SourceTokens tokens, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(tokens,
                             [&](const SourceToken& token) { return contains(words, token.text); });
}

}  // namespace

BraceKind brace_after(SourceTokens head) {
  const std::vector<SourceToken> top = top_level_of(head);
  if (top.empty() || top.back().is_string() || has_any(top, {"namespace"}))
    return BraceKind::container;
  if (has_any(top, {"operator"})) return BraceKind::function;
  if (has_any(top, {"="})) return BraceKind::initialiser;
  const bool ends_as_function = has_any({&top.back(), 1}, {")", "}", "const", "noexcept"});
  if (!ends_as_function && has_any(top, {"enum"})) return BraceKind::initialiser;
  if (!ends_as_function && has_any(top, {"struct", "class", "union"})) return BraceKind::container;
  const auto parameters = std::ranges::find(top, ")", &SourceToken::text);
  // As the first brace of `Sum(int n) : total{n} {`.
  const bool is_member = !ends_as_function && has_any({parameters, top.end()}, {":"});
  return parameters == top.end() || is_member ? BraceKind::initialiser : BraceKind::function;
}

std::string function_name_in(SourceTokens head) {
  const std::vector<SourceToken> top = top_level_of(head);
  if (has_any(top, {"operator", "~"})) return "";
  for (size_t i = 0; i + 1 < top.size(); ++i) {
    const std::string_view word = top[i].text;
    // The others are attributes and macros.
    const bool is_plain =
        std::ranges::any_of(word, [](unsigned char c) { return std::islower(c); }) &&
        !word.starts_with("__") && word != "decltype" && word != "requires";
    if (top[i].is_name() && is_plain && top[i + 1] == "(") return std::string(word);
  }
  return "";
}

RunsOn qualifiers_in(SourceTokens head, const QualifierMacros& macros) {
  const auto has = [&](const char* qualifier) {
    return std::ranges::any_of(head, [&](const SourceToken& token) {
      const auto macro = macros.find(token.text);
      return token == qualifier || (macro != macros.end() && macro->second.contains(qualifier));
    });
  };
  if (has("__global__")) return RunsOn::kernel;
  if (!has("__device__")) return RunsOn::host;
  if (has_any(head, {"constexpr", "consteval"})) return RunsOn::compiler_or_device;
  return has("__host__") ? RunsOn::host_or_device : RunsOn::device;
}

std::string defined_name_in(SourceTokens statement) {
  const std::vector<SourceToken> top = top_level_of(statement);
  if (!has_any(top, {"=", "{"}) || has_any(top, {"operator", "enum"})) return "";
  const auto after = std::ranges::find_if(
      top, [](const SourceToken& token) { return token == "=" || token == "[" || token == "{"; });
  return after != top.begin() && after[-1].is_name() ? std::string(after[-1].text) : "";
}

StatementKind kind_in_cuda(SourceTokens statement) {
  if (has_any(statement.first(1),
              {";", "static_assert", "assert", "__trap", "_Pragma", "__builtin_unreachable"}))
    return StatementKind::inert;
  const std::vector<SourceToken> top = top_level_of(statement);
  const bool declares =
      has_any(top, {"constexpr", "using", "typedef", "__shared__", "struct", "enum"}) ||
      (statement.size() > 1 && statement[1] == "void");  // (void)unused;
  const bool acts = has_any(top, {"=", "(", "{", "+", "-", "return", "break", "continue", "goto"});
  return acts && !declares ? StatementKind::code : StatementKind::declaration;
}

}  // namespace kernfuzz
