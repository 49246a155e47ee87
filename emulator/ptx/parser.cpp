#include <algorithm>
#include <bit>
#include <charconv>
#include <utility>

#include "emulator/ptx/operands.hpp"
#include "emulator/text.hpp"

namespace kernfuzz::emulator {
namespace {

using Token = Lexer::Token;

constexpr int64_t kMaxVariableBytes = int64_t{1} << 32;

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

// The directives before a name, as in ".extern .shared .align 16 .v4 .b8".
Declaration parse_attributes(Lexer& lexer) {
  Declaration declared;
  std::optional<Space> space;
  std::optional<Type> type;
  uint64_t vector = 1;
  bool is_pointer = false;  // what follows .ptr describes what it points to
  while (lexer.token() == Token::directive) {
    const std::string_view word = lexer.take();
    if (word == "align") {
      const int64_t alignment = parse_count(lexer);
      if (alignment > 1 << 16 || !std::has_single_bit<uint64_t>(alignment))
        lexer.fail("a power of two before this");
      if (!is_pointer) declared.alignment = alignment;
    } else if (word == "attribute") {
      while (!lexer.accept(')')) lexer.take();
    } else if (!space_named(word) && !type_named(word) &&
               !is_one_of(word, {"v2", "v4", "extern", "visible", "weak", "common", "ptr"})) {
      throw Unsupported(text("the directive .", word));
    }
    if (word == "v2" || word == "v4") vector = word[1] - '0';
    declared.is_extern = declared.is_extern || word == "extern";
    declared.is_visible = declared.is_visible || word == "visible" || word == "weak";
    is_pointer = is_pointer || word == "ptr";
    if (!space) space = space_named(word);
    if (!type) type = type_named(word);
  }
  if (!space || !type) lexer.fail("a state space and a type before this");
  declared.space = *space;
  declared.type = *type;
  declared.bytes = vector * std::max(type->bytes(), 1);
  declared.alignment = std::max<uint32_t>(declared.alignment, declared.bytes);
  return declared;
}

void flatten(Operand initial, std::vector<Operand>& values) {
  for (Operand& item : initial.items) flatten(std::move(item), values);
  if (initial.form != Operand::Form::list) values.push_back(std::move(initial));
}

Declaration parse_declarator(Lexer& lexer, Declaration declared) {
  declared.name = lexer.take(Token::word, "a name");
  if (lexer.accept('<')) {
    declared.numbered = parse_count(lexer);
    lexer.expect('>');
  }
  while (lexer.accept('[')) {
    const int64_t count = lexer.at(']') ? 0 : parse_count(lexer);
    if (count > kMaxVariableBytes / std::max<int64_t>(declared.bytes, 1))
      lexer.fail("a smaller array");
    declared.bytes *= count;
    lexer.expect(']');
  }
  if (lexer.accept('=')) flatten(parse_operand(lexer), declared.initial);
  declared.bytes =
      std::max<uint64_t>(declared.bytes, declared.initial.size() * declared.type.bytes());
  return declared;
}

void parse_declarations(Lexer& lexer, std::vector<Declaration>& all) {
  const Declaration common = parse_attributes(lexer);
  do {
    all.push_back(parse_declarator(lexer, common));
  } while (lexer.accept(','));
  lexer.expect(';');
}

std::vector<Declaration> parse_parameters(Lexer& lexer) {
  std::vector<Declaration> all;
  if (!lexer.accept('(')) return all;
  while (!lexer.accept(')')) {
    if (!all.empty()) lexer.expect(',');
    all.push_back(parse_declarator(lexer, parse_attributes(lexer)));
  }
  return all;
}

void skip_statement(Lexer& lexer) {
  while (!lexer.accept(';')) lexer.take();
}

// Quicker than parsing it, for a module may hold hundreds of kernels that never run.
void skim_body(Lexer& lexer, Function& function) {
  const size_t start = lexer.position();
  std::pair<int64_t, int64_t> place;
  lexer.expect('{');
  for (int64_t depth = 1; depth > 0;) {
    if (lexer.at_directive("loc")) {
      lexer.take();
      place = {parse_count(lexer), parse_count(lexer)};
    } else if (place.second != 0 && lexer.at_modifier()) {
      function.code_lines.insert(std::exchange(place, {}));
    }
    depth += lexer.at('{') ? 1 : (lexer.at('}') ? -1 : 0);
    if (lexer.token() == Token::end) lexer.fail("'}'");
    lexer.take();
  }
  function.body = lexer.since(start);
}

// These steer the allocation of registers, and change no result.
bool is_for_ptxas(std::string_view directive) {
  return is_one_of(directive, {"maxnreg", "minnctapersm", "maxnctapersm", "noreturn",
                               "abi_preserve", "abi_preserve_control"});
}

Function parse_function(Lexer& lexer) {
  Function function{.is_kernel = lexer.take() == "entry"};
  function.results = parse_parameters(lexer);
  function.name = lexer.take(Token::word, "a function's name");
  function.parameters = parse_parameters(lexer);
  while (lexer.token() == Token::directive) {
    const std::string_view directive = lexer.take();
    Dim3 sizes{1, 1, 1};
    for (size_t i = 0; i < sizes.size() && lexer.token() == Token::number; ++i) {
      sizes[i] = parse_count(lexer);
      lexer.accept(',');
    }
    if (directive == "maxntid") {
      function.max_threads = sizes;
    } else if (directive == "reqntid") {
      function.required_threads = sizes;
    } else if (directive == "reqnctapercluster") {
      function.cluster.required = sizes;
    } else if (directive == "explicitcluster") {
      function.cluster.is_explicit = true;
    } else if (directive == "maxclusterrank") {
      function.cluster.most_blocks = sizes[0];
    } else if (directive == "pragma") {
      skip_statement(lexer);
    } else if (!is_for_ptxas(directive) && function.unknown_directive.empty()) {
      function.unknown_directive = directive;
    }
  }
  if (!lexer.accept(';')) skim_body(lexer, function);
  return function;
}

// A path's other bytes are written as in C.
std::string unescaped(std::string_view quoted) {
  std::string path;
  for (size_t i = 0; i < quoted.size(); ++i) {
    const bool escape = quoted[i] == '\\' && i + 1 < quoted.size();
    const std::string_view digits = escape ? quoted.substr(++i, 3) : "";
    unsigned char octal = 0;
    const char* first = std::to_address(digits.begin());
    const char* stop = std::from_chars(first, first + digits.size(), octal, 8).ptr;
    path += stop == first ? quoted[i] : static_cast<char>(octal);
    if (stop != first) i += stop - first - 1;
  }
  return path;
}

// Returns false if this is not one of them.
bool parse_module_directive(Lexer& lexer, ModuleSyntax& module) {
  const size_t start = lexer.position();
  const std::string_view directive = lexer.take(Token::directive, "a directive");
  if (directive == "target") {
    do {
      const std::string_view word = lexer.take(Token::word, "a target");
      if (word.starts_with("sm_"))
        std::from_chars(&word[2] + 1, std::to_address(word.end()), module.arch);
      module.is_debug = module.is_debug || word == "debug";
      if (word == "map_f64_to_f32") throw Unsupported("PTX that maps FP64 to FP32");
    } while (lexer.accept(','));
  } else if (directive == "address_size") {
    if (parse_count(lexer) != 64) throw Unsupported("PTX with 32-bit addresses");
  } else if (directive == "version") {
    lexer.take(Token::number, "a version");
  } else if (directive == "file") {
    std::string& path = module.files[parse_count(lexer)];
    path = unescaped(lexer.take(Token::text, "a path"));
    if (lexer.token() == Token::text) path += "/" + unescaped(lexer.take());
    if (lexer.at(',')) lexer.skip_line();
  } else if (directive == "section") {
    while (!lexer.at('{')) lexer.take();
    while (!lexer.accept('}')) lexer.take();
  } else if (directive == "pragma" || directive == "alias") {
    skip_statement(lexer);
  } else {
    lexer.rewind(start);
    return false;
  }
  return true;
}

SourcePlace parse_place(Lexer& lexer) {
  return {parse_count(lexer), parse_count(lexer), parse_count(lexer)};
}

Statement parse_body_directive(Lexer& lexer) {
  Statement statement{Statement::Form::declaration};
  if (lexer.at_directive("pragma")) {
    skip_statement(lexer);
  } else if (lexer.at_directive("loc")) {
    lexer.take();
    statement = {.form = Statement::Form::place, .place = parse_place(lexer)};
    while (lexer.accept(',')) {
      if (lexer.take() == "inlined_at") {
        statement.inlined_at = parse_place(lexer);
      } else if (lexer.take(); lexer.accept('+')) {
        lexer.take();
      }
    }
  } else {
    parse_declarations(lexer, statement.declarations);
  }
  return statement;
}

void parse_operands(Lexer& lexer, Statement& statement) {
  while (!lexer.accept(';')) {
    if (!statement.operands.empty()) lexer.expect(',');
    statement.operands.push_back(parse_operand(lexer));
  }
}

Statement parse_label(Lexer& lexer, std::string_view name) {
  Statement statement{Statement::Form::label, name};
  if (lexer.at_directive("branchtargets")) {
    lexer.take();
    statement.form = Statement::Form::targets;
    parse_operands(lexer, statement);
  } else if (lexer.at_directive("callprototype") || lexer.at_directive("calltargets")) {
    skip_statement(lexer);  // the call's own arguments say as much
    statement.form = Statement::Form::declaration;
  }
  return statement;
}

Statement parse_statement(Lexer& lexer) {
  if (lexer.token() == Token::directive) return parse_body_directive(lexer);
  Statement statement;
  if (lexer.accept('@')) {
    statement.guard.negated = lexer.accept('!');
    statement.guard.name = lexer.take(Token::word, "a predicate");
  }
  statement.name = lexer.take(Token::word, "an instruction");
  if (lexer.accept(':')) return parse_label(lexer, statement.name);
  while (lexer.token() == Token::directive) statement.modifiers.push_back(lexer.take());
  parse_operands(lexer, statement);
  return statement;
}

std::vector<Statement> parse_scope(Lexer& lexer, int depth) {
  if (depth > kMaxNesting) lexer.fail("less nesting");
  lexer.expect('{');
  std::vector<Statement> statements;
  while (!lexer.accept('}')) {
    if (lexer.accept(';')) continue;
    if (lexer.at('{')) {
      statements.push_back({.form = Statement::Form::scope, .body = parse_scope(lexer, depth + 1)});
      continue;
    }
    const size_t start = lexer.position();
    try {
      statements.push_back(parse_statement(lexer));
    } catch (const Unsupported&) {
      lexer.rewind(start);
      while (!lexer.at(';')) lexer.take();
      statements.push_back({Statement::Form::unreadable, lexer.since(start)});
    }
  }
  return statements;
}

}  // namespace

ModuleSyntax parse_module(std::string_view text) {
  ModuleSyntax module;
  Lexer lexer(text);
  while (lexer.token() != Token::end) {
    if (parse_module_directive(lexer, module)) continue;
    const size_t start = lexer.position();
    while (lexer.at_directive("visible") || lexer.at_directive("weak") ||
           lexer.at_directive("extern"))
      lexer.take();
    if (lexer.at_directive("entry") || lexer.at_directive("func")) {
      Function function = parse_function(lexer);
      Function& known = module.functions[function.name];
      if (known.body.empty()) known = std::move(function);
    } else {
      lexer.rewind(start);
      parse_declarations(lexer, module.variables);
    }
  }
  return module;
}

std::vector<Statement> parse_body(std::string_view body) {
  Lexer lexer(body);
  return parse_scope(lexer, 0);
}

}  // namespace kernfuzz::emulator
