#include "fuzz/verify/outline_directives.hpp"

#include <algorithm>

namespace kernfuzz {
namespace {

constexpr int kMaxConditionNesting = 200;

/// The directive that comes first, or else nothing.
SourceTokens directive_at(SourceTokens tokens) {
  if (tokens.empty() || !tokens[0].starts_line || tokens[0] != "#") return {};
  return {tokens.begin(), std::ranges::find(tokens.subspan(1), true, &SourceToken::starts_line)};
}

std::string_view keyword_of(SourceTokens directive) {
  return directive.size() > 1 ? directive[1].text : "";
}

/// Up to the #elif, #else or #endif that ends the branch.
SourceTokens branch_at(SourceTokens tokens) {
  int depth = 0;
  for (size_t i = 0; i < tokens.size(); ++i) {
    const std::string_view keyword = keyword_of(directive_at(tokens.subspan(i)));
    if (depth == 0 && (keyword == "endif" || keyword.starts_with("el"))) return tokens.first(i);
    depth += keyword.starts_with("if") ? 1 : (keyword == "endif" ? -1 : 0);
  }
  return tokens;
}

/// Its value, if that is the same for every device and every flag, as in `#ifdef __CUDA_ARCH__`.
std::optional<bool> fixed_value_of(SourceTokens directive) {
  std::string test;
  bool negated = keyword_of(directive).ends_with("ndef");
  for (const SourceToken& token : directive.subspan(2)) {
    negated = negated != (token == "!");
    if (!contains(std::array{"!", "(", ")", "defined"}, token.text)) test += token.text;
  }
  if (test == "0") return negated;
  constexpr std::array kTrue{"1",
                             "__CUDACC__",
                             "__NVCC__",
                             "__CUDA_ARCH__",
                             "__CUDA_ARCH__>0",
                             "__CUDA_ARCH__&&__CUDA_ARCH__>0"};
  return contains(kTrue, test) ? std::optional(!negated) : std::nullopt;
}

SourceStatement directive_statement(SourceTokens directive, Skipped skipped) {
  const std::string_view keyword = keyword_of(directive);
  SourceStatement statement = statement_of(directive, StatementKind::inert, 0);
  statement.skipped = skipped;
  if (keyword.starts_with("if") || keyword.starts_with("el")) {
    statement.kind = StatementKind::condition;
  } else if (keyword == "define" && directive.size() > 2) {
    statement.kind = StatementKind::declaration;
    statement.name = directive[2].text;
  } else if (keyword == "include") {
    statement.kind = StatementKind::include;
    for (const SourceToken& token : directive.subspan(2)) statement.name += token.text;
    std::erase_if(statement.name, [](char c) { return c == '"' || c == '<' || c == '>'; });
  }
  return statement;
}

void sort_into(TokenStream& stream, SourceTokens tokens, const LineSet& kept, int depth) {
  const auto add = [&](SourceTokens directive, Skipped skipped) {
    stream.interruptions.push_back({stream.tokens.size(), directive_statement(directive, skipped)});
  };
  bool is_decided = false;  // an earlier branch of this #if is always taken
  bool tests_arch = false;
  while (!tokens.empty()) {
    const SourceTokens directive = directive_at(tokens);
    if (directive.empty()) stream.tokens.push_back(tokens[0]);
    tokens = tokens.subspan(std::max<size_t>(directive.size(), 1));
    const std::string_view keyword = keyword_of(directive);
    if (keyword.starts_with("if")) is_decided = tests_arch = false;
    if (!(keyword.starts_with("if") || keyword.starts_with("el")) || depth > kMaxConditionNesting) {
      if (!directive.empty()) add(directive, stream.skipped);
      continue;
    }
    const SourceTokens branch = branch_at(tokens);
    tokens = tokens.subspan(branch.size());
    const std::optional<bool> fixed = fixed_value_of(directive);
    if (is_decided || fixed == false) continue;
    is_decided = fixed.has_value();
    tests_arch |= !fixed && std::ranges::any_of(directive, [](const SourceToken& token) {
      return token.text.starts_with("__CUDA_ARCH");
    });
    const bool is_taken =
        branch.empty() || LineRange{branch.front().line, branch.back().line}.meets(kept);
    const Skipped reason = tests_arch ? Skipped::for_the_arch : Skipped::for_the_flags;
    add(directive, is_taken ? stream.skipped : std::max(stream.skipped, reason));
    if (is_taken) {
      sort_into(stream, branch, kept, depth + 1);
    } else {
      TokenStream inner{std::max(stream.skipped, reason)};
      sort_into(inner, branch, kept, depth + 1);
      stream.interruptions.push_back({stream.tokens.size(), std::nullopt, {std::move(inner)}});
    }
  }
}

}  // namespace

TokenStream sort_by_directives(SourceTokens tokens, const LineSet& kept, Skipped whole_file) {
  TokenStream stream{whole_file};
  sort_into(stream, tokens, kept, 0);
  return stream;
}

}  // namespace kernfuzz
