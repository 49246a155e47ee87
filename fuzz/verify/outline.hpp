// The statements of a source file, and the functions and branches that hold them.
//
// A line table cannot tell code that was left out from a comment, since neither has instructions.
// This is a reading of the text alone, just deep enough for that. It takes any input.
#pragma once

#include <map>
#include <set>

#include "core/cases/case.hpp"

namespace kernfuzz {

using LineSet = std::set<int64_t>;

struct LineRange {
  int64_t first = 0;
  int64_t last = -1;

  bool meets(const LineSet& lines) const {
    const auto found = lines.lower_bound(first);
    return found != lines.end() && *found <= last;
  }
};

enum class StatementKind : uint8_t {
  code,
  declaration,  ///< It matters, but need not have instructions.
  condition,    ///< #if, #elif or #else.
  include,      ///< Its `name` is the header's.
  inert,        ///< A brace, a pragma, or a trap that a correct kernel never reaches.
};

/// Why the preprocessor left a statement out of the device code.
enum class Skipped : uint8_t { no, for_the_flags, for_the_arch };

/// A simple statement, or the head of a compound one, such as `if (n > 0)`.
struct SourceStatement {
  StatementKind kind = StatementKind::code;
  std::string text;  ///< Its tokens, so that comments and layout do not count.
  LineRange lines;
  size_t scope = 0;
  std::string name;  ///< The macro or constant that it defines, if any.
  Names uses;
  Skipped skipped = Skipped::no;
  size_t opens = 0;  ///< The function whose head it is, if any.
  bool assigns_or_returns = false;
};

enum class ScopeKind : uint8_t { file, function, lambda, branch };
enum class RunsOn : uint8_t { host, device, kernel, host_or_device, compiler_or_device };

struct SourceScope {
  ScopeKind kind = ScopeKind::file;
  RunsOn runs_on = RunsOn::host;
  size_t parent = 0;
  std::string name;  ///< Of a function; empty if it is called without one, as an operator is.
  LineRange body;    ///< From its first statement to its last.
  LineRange whole;   ///< For a function or a lambda, with its head and its closing brace.
  std::vector<LineRange> own_code;  ///< Its statements of code, without the bodies of its branches.
  bool has_code = false;            ///< In its branches too.
};

struct Outline {
  std::vector<SourceStatement> statements;
  std::vector<SourceScope> scopes{1};  ///< The first is the file.

  void add(SourceStatement statement);
  size_t open_scope(ScopeKind kind, size_t parent);
  /// The innermost function or lambda around a scope; 0 if there is none.
  size_t function_of(size_t scope) const;
};

/// The CUDA qualifiers, such as "__device__", that each macro stands for.
using QualifierMacros = std::map<std::string, std::set<std::string>, std::less<>>;

/// `kept` are the lines that the preprocessor kept for the device. Branches that are never device
/// code, such as `#if 0` and `#ifndef __CUDA_ARCH__`, are left out. `whole_file` is for a header
/// whose #include was skipped.
Outline outline_cuda(std::string_view text, const LineSet& kept, const QualifierMacros& macros,
                     Skipped whole_file = Skipped::no);
/// Device code is in the functions that Triton jits.
Outline outline_triton(std::string_view text);

}  // namespace kernfuzz
