#include "core/base/log_text.hpp"

#include <cstdio>
#include <mutex>

namespace kernfuzz {
namespace {

// Outside printable ASCII lie more kinds of white space, and characters that .NET's comparisons
// skip, so none of that counts as standing in a command's way.
bool is_printable_ascii(char c) { return c >= ' ' && c <= '~'; }

}  // namespace

std::string CommandEscaper::escape(std::string_view piece) {
  constexpr size_t kLongestPrefix = 5;
  std::string result;
  for (size_t i = 0; i < piece.size(); ++i) {
    const char c = piece[i];
    const char next = i + 1 < piece.size() ? piece[i + 1] : '\0';
    const bool may_double = next == ':' || (next != '\n' && !is_printable_ascii(next));
    if ((c == ':' && line_end_.empty() && may_double) ||
        (c == '[' && (line_end_.ends_with("##") || line_end_.ends_with("##vso")))) {
      result += '\\';
    }
    result += c;
    if (c == '\n' || c == '\r') line_end_.clear();
    if (is_printable_ascii(c) && (c != ' ' || !line_end_.empty())) line_end_ += c;
    if (line_end_.size() > kLongestPrefix) line_end_.erase(0, 1);
  }
  return result;
}

std::string without_commands(std::string_view text) { return CommandEscaper().escape(text); }

void write_to_log(std::string_view piece) {
  static std::mutex mutex;
  static CommandEscaper escaper;
  const std::scoped_lock lock(mutex);
  const std::string text = escaper.escape(piece);
  static_cast<void>(std::fwrite(text.data(), 1, text.size(), stderr));
}

}  // namespace kernfuzz
