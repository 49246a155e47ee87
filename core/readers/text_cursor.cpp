#include "core/readers/text_cursor.hpp"

#include <algorithm>
#include <array>
#include <charconv>

namespace kernfuzz {
namespace {

constexpr std::string_view kNoBreak = "\u00a0";

constexpr std::array<bool, 256> kEndsWord = [] {
  std::array<bool, 256> ends{};
  for (const char byte : std::string_view(" \t\r\n[](){},:;=\"'#")) ends[byte] = true;
  return ends;
}();

}  // namespace

char TextCursor::peek() {
  while (position_ < text_.size()) {
    const char next = text_[position_];
    const std::string_view ahead = text_.substr(position_);
    if (next == ' ' || (next >= '\t' && next <= '\r')) {
      ++position_;
    } else if (ahead.starts_with(kNoBreak)) {
      position_ += kNoBreak.size();
    } else if (next == '#' || ahead.starts_with("//") || ahead.starts_with("```")) {
      position_ += std::min(ahead.find_first_of("\r\n"), ahead.size());
    } else {
      return next;
    }
  }
  return 0;
}

std::string_view TextCursor::rest() {
  peek();
  return text_.substr(position_);
}

bool TextCursor::take(char wanted) {
  if (peek() != wanted) return false;
  ++position_;
  return true;
}

void TextCursor::expect(char wanted) {
  if (!take(wanted)) fail_expecting(fmt::format("\"{}\"", wanted));
}

std::string_view TextCursor::peek_word() {
  const std::string_view ahead = rest();
  size_t size = 0;
  while (size < ahead.size() && !kEndsWord[static_cast<uint8_t>(ahead[size])] &&
         !ahead.substr(size).starts_with(kNoBreak)) {
    ++size;
  }
  return ahead.substr(0, size);
}

std::string_view TextCursor::take_word() {
  const std::string_view word = peek_word();
  position_ += word.size();
  return word;
}

std::string TextCursor::take_string() {
  const char quote = peek();
  std::string value;
  // JSON writes a character beyond the first plane as two escapes, so runs are decoded together.
  std::string utf16;
  for (++position_; position_ < text_.size(); ++position_) {
    const std::string_view ahead = text_.substr(position_);
    uint16_t unit = 0;
    if (ahead.starts_with("\\u") && ahead.size() > 6 &&
        std::from_chars(&ahead[2], &ahead[6], unit, 16).ptr == &ahead[6]) {
      utf16 += {static_cast<char>(unit >> 8U), static_cast<char>(unit)};
      position_ += 5;
      continue;
    }
    if (!utf16.empty()) value += decode_text("\xfe\xff" + std::exchange(utf16, {}));
    if (ahead[0] == quote) {
      ++position_;
      return value;
    }
    if (ahead[0] == '\\' && ahead.size() > 1) {
      const size_t control = std::string_view("bfnrt").find(text_[++position_]);
      value += control == std::string_view::npos ? ahead[1] : "\b\f\n\r\t"[control];
    } else {
      value += ahead[0];
    }
  }
  fail("it ends within a string, so it may be cut short");
}

std::string_view TextCursor::take_balanced() {
  const std::string_view ahead = rest();
  const size_t start = position_;
  for (size_t depth = 0;;) {
    const char next = peek();
    const bool closes = next == ')' || next == ']' || next == '}';
    if (next == 0) fail_expecting("a closing bracket");
    if (depth == 0 && (closes || next == ',')) return ahead.substr(0, position_ - start);
    if (closes) --depth;
    if (next == '(' || next == '[' || next == '{') ++depth;
    if (at_string()) {
      take_string();
    } else {
      ++position_;
    }
  }
}

std::string TextCursor::place(size_t position) const {
  const std::string_view before = text_.substr(0, position);
  return fmt::format("line {}, column {}", std::ranges::count(before, '\n') + 1,
                     before.size() - before.rfind('\n'));
}

void TextCursor::fail(std::string_view cause) const { reject(place(position_), "{}", cause); }

void TextCursor::fail_expecting(std::string_view wanted) {
  if (rest().empty())
    fail(fmt::format("it ends where {} should come, so it may be cut short", wanted));
  const std::string_view word = peek_word();
  fail(fmt::format("expected {}, but found \"{}\"", wanted,
                   excerpt(word.empty() ? rest().substr(0, 1) : word)));
}

}  // namespace kernfuzz
