#include <utility>

#include "fuzz/verify/outline_directives.hpp"
#include "fuzz/verify/outline_heads.hpp"

namespace kernfuzz {
namespace {

constexpr int kMaxStatementNesting = 500;

class CudaReader {
 public:
  CudaReader(const TokenStream& stream, const QualifierMacros& macros, Outline& outline, int depth)
      : stream_(stream), macros_(macros), outline_(outline), depth_(depth) {}

  void read_all(size_t scope) {
    while (!at_end()) {
      read_block(scope);
      if (!at_end()) add_next(scope);  // a brace that closes what another branch has opened
    }
    catch_up(scope);
  }

 private:
  bool at_end() const { return next_ == stream_.tokens.size(); }
  bool at(std::string_view text) const { return !at_end() && stream_.tokens[next_] == text; }
  bool at_control() const {
    return at("if") || at("for") || at("while") || at("switch") || at("do");
  }
  SourceTokens since(size_t start) const {
    return SourceTokens(stream_.tokens).subspan(start, next_ - start);
  }

  /// Adds the directives and the skipped branches that come before the next token.
  void catch_up(size_t scope) {
    const std::vector<Interruption>& all = stream_.interruptions;
    for (; interruption_ < all.size() && all[interruption_].before <= next_; ++interruption_) {
      if (std::optional<SourceStatement> directive = all[interruption_].directive) {
        directive->scope = scope;
        outline_.add(std::move(*directive));
      }
      for (const TokenStream& branch : all[interruption_].branch)
        CudaReader(branch, macros_, outline_, depth_).read_all(scope);
    }
  }

  /// Adds the tokens from `start` as a statement, if there are any.
  void add(size_t start, StatementKind kind, size_t scope, size_t opens = 0) {
    if (start == next_) return;
    const SourceTokens tokens = since(start);
    SourceStatement statement = statement_of(tokens, kind, scope);
    statement.skipped = stream_.skipped;
    statement.opens = opens;
    statement.assigns_or_returns = tokens[0] == "return" || !defined_name_in(tokens).empty();
    if (scope == 0 && opens == 0) {
      statement.name = defined_name_in(tokens);
      // A prototype does not call its function.
      if (statement.name.empty() && qualifiers_in(tokens, macros_) != RunsOn::host)
        statement.uses.clear();
    }
    outline_.add(std::move(statement));
  }

  void add_next(size_t scope) { add(next_++, StatementKind::inert, scope); }

  void skip_brackets() {
    int depth = 0;
    do {
      depth += nesting_of(stream_.tokens[next_++]);
    } while (depth > 0 && !at_end());
  }

  /// Up to a closing brace. Each label of a switch starts a branch.
  void read_block(size_t scope) {
    size_t current = scope;
    for (catch_up(current); !at_end() && !at("}"); catch_up(current)) {
      if (scope == 0 || !(at("case") || at("default"))) {
        read_statement(current);
        continue;
      }
      const size_t start = next_;
      while (!at_end() && stream_.tokens[next_++] != ":") {
      }
      add(start, StatementKind::declaration, scope);
      current = outline_.open_scope(ScopeKind::branch, scope);
    }
  }

  void read_braces(size_t scope) {
    if (++depth_ > kMaxStatementNesting) {
      skip_brackets();
    } else {
      add_next(scope);
      read_block(scope);
      if (!at_end()) add_next(scope);
    }
    --depth_;
  }

  void read_branch(size_t parent) {
    const size_t scope = outline_.open_scope(ScopeKind::branch, parent);
    catch_up(scope);
    if (at_end() || at("}") || depth_ > kMaxStatementNesting) return;
    ++depth_;
    read_statement(scope);
    --depth_;
  }

  void read_statement(size_t scope) {
    if (at("{")) return read_braces(scope);
    if (scope == 0 || !(at_control() || at("else"))) return read_simple(scope);
    const bool is_if = at("if");
    if (!at("else")) {
      const size_t start = next_++;
      if (is_if && at("constexpr")) ++next_;
      if (stream_.tokens[start] != "do" && at("(")) skip_brackets();
      add(start, stream_.tokens[start] == "do" ? StatementKind::inert : StatementKind::code, scope);
      read_branch(scope);
      if (!is_if || !at("else")) return;
    }
    add_next(scope);
    read_branch(scope);
  }

  /// `start` is that of the statement that it is in, and `head` that of its own head.
  void read_function(ScopeKind kind, size_t start, size_t head, size_t parent) {
    const size_t scope = outline_.open_scope(kind, parent);
    const RunsOn runs_on = qualifiers_in(since(head), macros_);
    if (kind == ScopeKind::function) outline_.scopes[scope].name = function_name_in(since(head));
    if (runs_on != RunsOn::host) outline_.scopes[scope].runs_on = runs_on;
    add(start, StatementKind::declaration, parent, kind == ScopeKind::function ? scope : 0);
    read_braces(scope);
    outline_.scopes[scope].whole = {stream_.tokens[head].line, stream_.tokens[next_ - 1].line};
  }

  bool at_lambda(size_t start) const {
    if (!at("[") || next_ == start || next_ + 1 == stream_.tokens.size()) return false;
    if (stream_.tokens[next_ + 1] == "[") return false;  // an attribute
    const SourceToken& before = stream_.tokens[next_ - 1];
    return before == "return" || before == "=" || before == "(" || before == ",";
  }

  /// Up to its semicolon, or to the end of the body that it turns out to be the head of.
  void read_simple(size_t scope) {
    size_t start = next_;
    size_t lambda = 0;  // where its head starts, if this is in one
    for (int depth = 0; !at_end() && !(depth <= 0 && at("}"));) {
      // A macro with no semicolon, such as one for `#pragma unroll`.
      if (depth <= 0 && scope != 0 && next_ > start && at_control())
        return add(start, StatementKind::inert, scope);
      if (at_lambda(start)) lambda = next_;
      if (at("{") && lambda != 0) {
        read_function(ScopeKind::lambda, start, std::exchange(lambda, 0), scope);
        start = next_;
        continue;
      }
      if (at("{") && depth <= 0 && read_body(start, scope)) return;
      depth += nesting_of(stream_.tokens[next_]);
      if (stream_.tokens[next_++] == ";" && depth <= 0) break;
    }
    if (start < next_)
      add(start, scope == 0 ? StatementKind::declaration : kind_in_cuda(since(start)), scope);
  }

  /// At a brace. False if that only starts an initialiser.
  bool read_body(size_t start, size_t scope) {
    const BraceKind kind = brace_after(since(start));
    if (scope != 0) {
      // As in `FOR_EACH(i) {`.
      if (kind != BraceKind::function || stream_.tokens[next_ - 1] != ")") return false;
      add(start, StatementKind::code, scope);
      read_branch(scope);
    } else if (kind == BraceKind::function) {
      read_function(ScopeKind::function, start, start, scope);
    } else if (kind == BraceKind::container) {
      add(start, StatementKind::declaration, scope);
      read_braces(scope);
    }
    return kind != BraceKind::initialiser;
  }

  const TokenStream& stream_;
  const QualifierMacros& macros_;
  Outline& outline_;
  int depth_;
  size_t next_ = 0;
  size_t interruption_ = 0;
};

}  // namespace

Outline outline_cuda(std::string_view text, const LineSet& kept, const QualifierMacros& macros,
                     Skipped whole_file) {
  const TokenStream stream = sort_by_directives(tokens_of(text, Syntax::cpp), kept, whole_file);
  Outline outline;
  CudaReader(stream, macros, outline, 0).read_all(0);
  return outline;
}

}  // namespace kernfuzz
