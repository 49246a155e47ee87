#include "cli/report/escape.hpp"

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "cli/report/text.hpp"
#include "core/base/json_reader.hpp"
#include "core/base/log_text.hpp"

namespace kernfuzz {
namespace {

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  std::string result;
  size_t done = 0;
  for (size_t at = 0; (at = text.find(from, done)) != std::string::npos; done = at + from.size())
    result.append(text, done, at - done).append(to);
  return done == 0 ? std::move(text) : result.append(text, done);
}

/// UTF-8 with only the characters that XML 1.0 allows.
std::string well_formed(std::string_view text) {
  // The JSON library mends bytes that are not UTF-8.
  std::string valid = Json::parse(json_string(printable(text))).get<std::string>();
  for (const char* forbidden : {"\uFFFE", "\uFFFF"})
    valid = replaced(std::move(valid), forbidden, "\uFFFD");
  return valid;
}

std::string backticks_around(std::string_view text, size_t least) {
  size_t run = 0;
  for (const char c : text) {
    run = c == '`' ? run + 1 : 0;
    least = std::max(least, run + 1);
  }
  return std::string(least, '`');  // NOLINT(modernize-return-braced-init-list): not two characters
}

bool is_inert(std::string_view word) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || contains(std::string_view(".,;:()%+-='>"), static_cast<char>(c));
  };
  std::string lower(word);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  // A colon that ends a word starts no link and, being the only one, no emoji. GitHub also links
  // "www." and "GH-1".
  return word == "<0.1%" ||
         (std::ranges::all_of(word, is_plain) &&
          std::min(word.find(':'), word.size() - 1) == word.size() - 1 &&
          lower.find("www.") == std::string::npos && lower.find("gh-") == std::string::npos);
}

}  // namespace

std::string markup_text(std::string_view text) {
  std::string result = well_formed(text);
  for (const auto& [from, to] :
       {std::pair{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}}) {
    result = replaced(std::move(result), from, to);
  }
  // A report may be printed in a CI job. A reader sees no difference.
  if (without_commands(result) == result) return result;
  return replaced(replaced(std::move(result), ":", "&#58;"), "[", "&#91;");
}

std::string markdown_text(std::string_view text, bool in_table) {
  const std::string line = well_formed(text);
  std::string result;
  for (size_t first = 0; (first = line.find_first_not_of(" \t\n", first)) != std::string::npos;) {
    const size_t last = std::min(line.find_first_of(" \t\n", first), line.size());
    const std::string word = line.substr(first, last - first);
    const std::string ticks = is_inert(word) ? "" : backticks_around(word, 1);
    const std::string_view pad = contains(word, '`') ? " " : "";
    result += fmt::format("{0}{1}{2}{3}{2}{1}", result.empty() ? "" : " ", ticks, pad,
                          in_table ? replaced(word, "|", "\\|") : word);
    first = last;
  }
  return without_commands(result);
}

std::string markdown_block(std::string_view text) {
  std::string body = without_commands(well_formed(text));
  body.erase(body.find_last_not_of('\n') + 1);
  return fmt::format("{0}text\n{1}\n{0}\n", backticks_around(body, 3), body);
}

}  // namespace kernfuzz
