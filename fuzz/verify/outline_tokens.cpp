#include "fuzz/verify/outline_tokens.hpp"

#include <algorithm>
#include <cctype>

namespace kernfuzz {
namespace {

bool is_in_word(char c) {
  const auto byte = static_cast<unsigned char>(c);
  return std::isalnum(byte) != 0 || c == '_' || byte >= 0x80;
}

size_t length_through(std::string_view text, size_t from, std::string_view end) {
  const size_t at = text.find(end, from);
  return at == std::string_view::npos ? text.size() : at + end.size();
}

size_t string_length(std::string_view rest, Syntax syntax) {
  const std::string triple(3, rest[0]);
  const size_t quotes = syntax == Syntax::python && rest.starts_with(triple) ? 3 : 1;
  for (size_t i = quotes; i < rest.size(); i += rest[i] == '\\' ? 2 : 1) {
    if (rest.substr(i, quotes) == rest.substr(0, quotes)) return i + quotes;
    if (quotes == 1 && rest[i] == '\n') return i;  // as for an apostrophe under #if 0
  }
  return rest.size();
}

size_t token_length(std::string_view rest, Syntax syntax) {
  if (rest[0] == '"' || rest[0] == '\'') return string_length(rest, syntax);
  if (!is_in_word(rest[0]))
    return contains(std::array{"==", "!=", "<=", ">=", "::"}, rest.substr(0, 2)) ? 2 : 1;
  const bool is_number = std::isdigit(static_cast<unsigned char>(rest[0])) != 0;
  size_t length = 1;
  while (length < rest.size() && (is_in_word(rest[length]) || (is_number && rest[length] == '\'')))
    ++length;
  if (syntax == Syntax::python || !rest.substr(length - 1).starts_with("R\"")) return length;
  const std::string_view delimiter = rest.substr(length + 1, rest.find('(', length) - length - 1);
  return length_through(rest, length, ")" + std::string(delimiter) + '"');
}

/// Of the space, the comment or the joined line end that is next; 0 for a token.
size_t gap_length(std::string_view rest, Syntax syntax) {
  if (rest.starts_with(syntax == Syntax::cpp ? "//" : "#"))
    return std::min(rest.find('\n'), rest.size());
  if (syntax == Syntax::cpp && rest.starts_with("/*")) return length_through(rest, 2, "*/");
  if (rest.starts_with("\\\n") || rest.starts_with("\\\r\n")) return length_through(rest, 0, "\n");
  return std::isspace(static_cast<unsigned char>(rest[0])) != 0 ? 1 : 0;
}

}  // namespace

bool SourceToken::is_name() const {
  return is_in_word(text[0]) && std::isdigit(static_cast<unsigned char>(text[0])) == 0 &&
         !is_string();
}

std::vector<SourceToken> tokens_of(std::string_view text, Syntax syntax) {
  std::vector<SourceToken> tokens;
  SourceToken next{.line = 1, .starts_line = true};
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  while (!text.empty()) {
    const size_t gap = gap_length(text, syntax);
    next.text = text.substr(0, gap != 0 ? gap : token_length(text, syntax));
    if (gap == 0) tokens.push_back(next);
    next.starts_line = next.text == "\n" || (gap != 0 && next.starts_line);
    next.column = next.text == "\n" ? 0 : next.column + std::ssize(next.text);
    next.line += std::ranges::count(next.text, '\n');
    text.remove_prefix(next.text.size());
  }
  return tokens;
}

SourceStatement statement_of(SourceTokens tokens, StatementKind kind, size_t scope) {
  SourceStatement statement{
      .kind = kind, .lines = {tokens.front().line, tokens.back().line}, .scope = scope};
  for (const SourceToken& token : tokens) {
    statement.text.append(token.text).push_back(' ');
    if (token.is_name()) statement.uses.emplace_back(token.text);
  }
  return statement;
}

int nesting_of(const SourceToken& token) {
  if (token == "(" || token == "[" || token == "{") return 1;
  return token == ")" || token == "]" || token == "}" ? -1 : 0;
}

}  // namespace kernfuzz
