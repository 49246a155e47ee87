// PTX as it is written. Every string_view points into the module's text.
#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "emulator/limits.hpp"
#include "emulator/ptx/types.hpp"

namespace kernfuzz::emulator {

struct Operand {
  enum class Form : uint8_t {
    name,     ///< A register, variable, label or function, plus `value` bytes. "_" discards.
    integer,  ///< `value`.
    fp32,     ///< `value` holds its bits.
    fp64,
    list,     ///< {a, b} or (a, b).
    pair,     ///< d|p
    address,  ///< [name + value]; the name may be empty. `items` are a tensor copy's coordinates.
  };

  Form form = Form::name;
  std::string_view name;
  std::string_view component;  ///< The "x" of %tid.x.
  bool negated = false;
  int64_t value = 0;
  std::vector<Operand> items;
};

/// Of a register, parameter or variable.
struct Declaration {
  Space space = Space::reg;
  Type type;
  std::string_view name;
  int64_t numbered = 0;  ///< %r<55> declares %r0 to %r54.
  uint32_t alignment = 1;
  uint64_t bytes = 0;
  bool is_extern = false;
  bool is_visible = false;  ///< To other modules.
  std::vector<Operand> initial;

  /// 2 or 4 for a vector register.
  size_t parts() const { return bytes / std::max(type.bytes(), 1); }
};

struct SourcePlace {
  int64_t file = 0;
  int64_t line = 0;
  int64_t column = 0;
  auto operator<=>(const SourcePlace&) const = default;
};

struct Statement {
  enum class Form : uint8_t { instruction, label, scope, declaration, place, targets, unreadable };

  Form form = Form::instruction;
  std::string_view name;  ///< The opcode or label; all of an unreadable statement.
  std::vector<std::string_view> modifiers;
  std::vector<Operand> operands;
  Operand guard;                ///< Its name is empty if there is none.
  std::vector<Statement> body;  ///< Of a scope.
  std::vector<Declaration> declarations;
  SourcePlace place;
  std::optional<SourcePlace> inlined_at;
};

struct Function {
  std::string_view name;
  bool is_kernel = false;
  std::vector<Declaration> results;
  std::vector<Declaration> parameters;
  std::optional<Dim3> max_threads;
  std::optional<Dim3> required_threads;
  ClusterDirectives cluster;
  std::string_view unknown_directive;  ///< The first, which makes the function unsupported.
  std::string_view body;               ///< With its braces; empty if it is defined elsewhere.
  std::set<std::pair<int64_t, int64_t>> code_lines;  ///< Each file and line that has instructions.
};

struct ModuleSyntax {
  int arch = 0;
  bool is_debug = false;
  std::vector<Declaration> variables;
  std::map<std::string_view, Function> functions;
  std::map<int64_t, std::string> files;
};

/// Passes over the bodies of functions. Throws Unsupported.
ModuleSyntax parse_module(std::string_view text);
/// A statement that cannot be read is kept, and stops only a thread that reaches it.
std::vector<Statement> parse_body(std::string_view body);

}  // namespace kernfuzz::emulator
