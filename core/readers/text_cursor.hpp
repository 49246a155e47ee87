// The tokens of JSON and of Python's literals.
#pragma once

#include "core/readers/contents.hpp"

namespace kernfuzz {

/// A position in a text. Errors are InputErrors that name the line and the column.
class TextCursor {
 public:
  explicit TextCursor(std::string_view text) : text_(text) {}

  /// Skips spaces and comments, as everything below does first. Zero at the end.
  char peek();
  std::string_view rest();
  void advance(size_t count) { position_ += count; }
  bool take(char wanted);
  void expect(char wanted);

  /// Up to a space, a quote, a bracket or other punctuation. It may be empty.
  std::string_view peek_word();
  std::string_view take_word();
  bool at_string() { return peek() == '"' || peek() == '\''; }
  /// With its escapes undone.
  std::string take_string();
  /// Up to a comma or a closing bracket that is not within brackets or quotes.
  std::string_view take_balanced();

  size_t position() const { return position_; }
  std::string place(size_t position) const;
  [[noreturn]] void fail(std::string_view cause) const;
  [[noreturn]] void fail_expecting(std::string_view wanted);

 private:
  std::string_view text_;
  size_t position_ = 0;
};

}  // namespace kernfuzz
