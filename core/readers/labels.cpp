#include "core/readers/labels.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "core/readers/text_cursor.hpp"
#include "core/readers/text_values.hpp"

namespace kernfuzz {
namespace {

constexpr size_t kMaxLabelLength = size_t{1} << 14U;
constexpr std::string_view kBetweenValues = " \t,;|\"[]()";

bool is_decimal_digit(char byte) { return byte >= '0' && byte <= '9'; }
bool is_word_byte(char byte) {
  return std::isalnum(static_cast<uint8_t>(byte)) != 0 || byte == '_' || byte == '.';
}

std::string_view first_line(std::string_view text) {
  return text.substr(0, text.find_first_of("\r\n"));
}

/// Whether it has words, and each is a number, a boolean or "...".
bool has_only_values(std::string_view line) {
  size_t end = 0;
  for (size_t at = 0; (at = line.find_first_not_of(kBetweenValues, end)) < line.size();) {
    end = std::min(line.find_first_of(kBetweenValues, at), line.size());
    const std::string_view word = line.substr(at, end - at);
    if (!parse_text_value(word) && word != "..." && word != "\u2026") return false;
  }
  return end > 0;
}

/// The length of a bracket that is no list, as in "[INFO] ", "[3]:", "[0] mask" or "(Pdb) "; 0 for
/// any other.
size_t tag_length(std::string_view text) {
  const std::string_view line = first_line(text.substr(0, kMaxNameLength));
  const size_t close = line.find(text[0] == '[' ? ']' : ')');
  if (close == std::string_view::npos) return 0;
  const std::string_view inside = line.substr(1, close - 1);
  const std::string_view after = without_spaces(line.substr(close + 1));
  if (inside.find_first_of("[{\"'") != std::string_view::npos) return 0;
  if (after.starts_with(':') || after.starts_with('<')) return close + 1;
  const bool goes_on = !after.empty() && after.find_first_of(",;#])") != 0;
  // A rank, or seconds since the start.
  const std::string_view number = without_spaces(inside);
  if (!number.empty() && number.find_first_not_of("0123456789.") == std::string_view::npos)
    return goes_on && (after[0] != '[' || after.starts_with("[[")) ? close + 1 : 0;
  // As in [np.int64(0), np.int64(5)].
  TextCursor cursor(inside);
  if (inside.substr(cursor.take_word().size()).starts_with('(')) return 0;
  if (inside.empty() || has_only_values(inside)) return 0;
  const bool lists =
      inside.find(',') != std::string_view::npos && inside.find(':') == std::string_view::npos;
  return goes_on || !lists ? close + 1 : 0;
}

/// Not the brackets of a title, as in "Mask [first batch]", nor code, as in "np.array(mask)".
bool starts_labelled_value(std::string_view text) {
  if (starts_printed_tensor(text)) {
    text.remove_prefix(text.find('('));
  } else if (text[0] != '[' && text[0] != '{') {
    return false;
  }
  TextCursor inside(text.substr(1, kMaxNameLength));
  const std::string_view word = inside.peek_word();
  return inside.peek() == '[' || inside.peek() == '(' || inside.at_string() ||
         parse_text_value(word) || inside.rest().substr(word.size()).starts_with('(');
}

/// How much of `line` is the same as `prefix` but for its numbers, in whole words.
size_t repeated_prefix(std::string_view prefix, std::string_view line) {
  size_t length = 0;
  for (size_t p = 0, l = 0; p < prefix.size() && l < line.size();) {
    if (is_decimal_digit(prefix[p]) && is_decimal_digit(line[l])) {
      while (p < prefix.size() && is_decimal_digit(prefix[p])) ++p;
      while (l < line.size() && is_decimal_digit(line[l])) ++l;
    } else if (prefix[p++] != line[l++]) {
      break;
    } else if (std::string_view(" \t:]|>").find(line[l - 1]) != std::string_view::npos) {
      length = l;
    }
  }
  const std::string_view same = line.substr(0, length);
  const bool is_rank = same.starts_with('[') && prefix.starts_with(same) &&
                       !without_spaces(line.substr(length)).empty();
  return is_rank || !has_only_values(same) ? length : 0;
}

void blank_colour_codes(std::string& text) {
  for (size_t at = 0; (at = text.find("\x1b[", at)) != std::string::npos; ++at) {
    const size_t end = text.find_first_not_of("0123456789;", at + 2);
    if (end < text.size() && text[end] == 'm') std::fill(&text[at], &text[end + 1], ' ');
  }
}

}  // namespace

bool starts_printed_tensor(std::string_view text) {
  TextCursor cursor(text.substr(0, kMaxNameLength));
  std::string_view word = cursor.take_word();
  word.remove_prefix(word.rfind('.') + 1);
  return cursor.peek() == '(' &&
         (word.ends_with("ensor") || word.ends_with("rray") || word == "matrix" || word == "Size");
}

std::optional<size_t> label_length(std::string_view text) {
  if (text.empty() || text.find_first_of(",;\"") == 0) return std::nullopt;
  const bool opens = text.find_first_of("[{(") == 0;
  if (opens && (text[0] == '{' || tag_length(text) == 0)) return 0;
  size_t line = 0;
  size_t tag_end = 0;
  for (size_t at = 0; at < std::min(text.size(), kMaxLabelLength); ++at) {
    const char byte = text[at];
    if (byte == '\n' || byte == '\r') {
      if (has_only_values(text.substr(line, at - line))) break;
      line = at + 1;
    }
    // An index, as in "mask[0][1]".
    const bool joined = at > tag_end && (is_word_byte(text[at - 1]) || text[at - 1] == ']');
    if (at < tag_end || joined || !(is_word_byte(byte) || byte == '[' || byte == '{')) continue;
    if (const size_t tag = byte == '[' ? tag_length(text.substr(at)) : 0; tag > 0) {
      tag_end = at + tag;
    } else if (starts_labelled_value(text.substr(at))) {
      const std::string_view before = text.substr(line, at - line);
      // A cell of a table.
      if (has_only_values(before) && before.find_first_of(",;") != std::string_view::npos) break;
      return at;
    }
  }
  return std::nullopt;
}

std::string name_in_label(std::string_view label) {
  constexpr std::array<std::string_view, 5> kPrompts{"In", "Out", "Pdb", "Parameter", "containing"};
  std::string_view name;
  for (size_t at = 0, end = 0; at < label.size(); at = end + 1) {
    for (end = at; end < label.size() && is_word_byte(label[end]);) ++end;
    const std::string_view word = label.substr(at, end - at);
    const std::string_view after = without_spaces(label.substr(end));
    const auto is_lower = [](char letter) { return letter >= 'a' && letter <= 'z'; };
    // Not a number, a level such as INFO, or a prompt.
    const bool could_name =
        !word.empty() && !is_decimal_digit(word[0]) && word[0] != '.' &&
        std::ranges::find(kPrompts, word) == kPrompts.end() &&
        (word.size() == 1 || after == "=" || std::ranges::any_of(word, is_lower));
    if (could_name) name = word;
  }
  return std::string(name);
}

std::vector<Scalar> scalars_in_label(std::string_view label) {
  std::vector<Scalar> scalars;
  for (size_t at = 0; (at = label.find('=', at)) != std::string_view::npos; ++at) {
    const std::string_view before = without_spaces(label.substr(0, at));
    size_t start = before.size();
    while (start > 0 && is_word_byte(before[start - 1])) --start;
    const std::string_view value = TextCursor(label.substr(at + 1, kMaxNameLength)).peek_word();
    if (const std::optional<TextValue> number = parse_text_value(value))
      scalars.push_back({std::string(before.substr(start)), text_of(*number)});
  }
  return scalars;
}

bool is_mere_text(std::string_view text) {
  if (text.size() > kMaxLabelLength || text.find_first_of("])}") == 0) return false;
  while (!text.empty()) {
    const std::string_view line = first_line(text);
    if (has_only_values(line)) return false;
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return true;
}

void blank_log_prefixes(std::string& text) {
  blank_colour_codes(text);
  const std::string_view all = text;
  for (size_t at = 0; at < all.size();) {
    at = all.size() - TextCursor(all.substr(at)).rest().size();
    const std::optional<size_t> label = label_length(all.substr(at));
    if (!label) return;
    at += *label;
    const std::string_view before = all.substr(0, at).substr(at - std::min(at, kMaxNameLength));
    const std::string_view prefix = before.substr(before.find_last_of("\r\n") + 1);
    for (int64_t depth = 0; at < all.size();) {
      const char byte = all[at++];
      if (byte == '[' || byte == '(' || byte == '{') ++depth;
      if ((byte == ']' || byte == ')' || byte == '}') && --depth <= 0) break;
      if ((byte == '\n' || byte == '\r') && !prefix.empty()) {
        const std::string_view line = first_line(all.substr(at, 2 * kMaxNameLength));
        std::fill_n(&text[at], repeated_prefix(prefix, line), ' ');
      }
    }
  }
}

}  // namespace kernfuzz
