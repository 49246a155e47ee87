// Takes C++ or Python apart into words and signs, without comments.
#pragma once

#include "fuzz/verify/outline.hpp"

namespace kernfuzz {

struct SourceToken {
  std::string_view text;
  int64_t line = 0;
  int64_t column = 0;
  bool starts_line = false;  ///< No token is before it, counting lines that a backslash joins.

  bool is_name() const;
  bool is_string() const { return text.ends_with('"') || text.ends_with('\''); }
  bool operator==(std::string_view other) const { return text == other; }
};

using SourceTokens = std::span<const SourceToken>;

enum class Syntax : uint8_t { cpp, python };

/// The tokens point into `text`.
std::vector<SourceToken> tokens_of(std::string_view text, Syntax syntax);
/// With its text, lines and the names that it uses. There must be a token.
SourceStatement statement_of(SourceTokens tokens, StatementKind kind, size_t scope);
/// 1 for an opening bracket of any shape, -1 for a closing one, or else 0.
int nesting_of(const SourceToken& token);

}  // namespace kernfuzz
