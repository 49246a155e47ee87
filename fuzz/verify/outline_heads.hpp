// What the first tokens of a C++ statement or definition say about it.
#pragma once

#include "fuzz/verify/outline_tokens.hpp"

namespace kernfuzz {

enum class BraceKind : uint8_t { container, function, initialiser };

/// What a brace opens after `head`, outside any function. A container is a namespace or a class.
BraceKind brace_after(SourceTokens head);
/// Empty if it is an operator, or if it cannot be told.
std::string function_name_in(SourceTokens head);
RunsOn qualifiers_in(SourceTokens head, const QualifierMacros& macros);
/// The name to which it gives a value; empty if there is none.
std::string defined_name_in(SourceTokens statement);
/// Of a simple statement in a function.
StatementKind kind_in_cuda(SourceTokens statement);

}  // namespace kernfuzz
