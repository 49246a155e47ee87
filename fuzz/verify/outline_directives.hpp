// Sorts the tokens of a CUDA file by the branches that the preprocessor took.
#pragma once

#include <optional>

#include "fuzz/verify/outline_tokens.hpp"

namespace kernfuzz {

struct TokenStream;

/// What stands between two tokens of a stream: a directive, or a branch that was skipped.
struct Interruption {
  size_t before = 0;  ///< The index of the next token.
  std::optional<SourceStatement> directive;
  std::vector<TokenStream> branch;  ///< One, if it is no directive.
};

/// A skipped branch is a stream of its own, since its brackets need not pair with those around it.
struct TokenStream {
  Skipped skipped = Skipped::no;
  std::vector<SourceToken> tokens;
  std::vector<Interruption> interruptions;
};

/// The arguments are as for `outline_cuda`.
TokenStream sort_by_directives(SourceTokens tokens, const LineSet& kept, Skipped whole_file);

}  // namespace kernfuzz
