#include "core/base/words.hpp"

#include <fmt/ranges.h>

#include <cctype>

#include "core/base/error.hpp"

namespace kernfuzz {
namespace {

std::string plural(std::string_view noun) {
  if (noun.ends_with("ry")) return fmt::format("{}ies", noun.substr(0, noun.size() - 1));
  return fmt::format("{}{}", noun, noun.ends_with("ch") ? "es" : "s");
}

}  // namespace

std::string grouped(int64_t number) {
  if (number < 1000) return std::to_string(number);
  return fmt::format("{},{:03}", grouped(number / 1000), number % 1000);
}

std::string counted(int64_t number, std::string_view noun) {
  return fmt::format("{} {}", grouped(number), number == 1 ? std::string(noun) : plural(noun));
}

std::string listed(std::vector<std::string> items, size_t most) {
  if (const size_t count = items.size(); count > most) {
    items.resize(most);
    items.push_back(fmt::format("{} more", count - most));
  }
  if (items.size() < 2) return items.empty() ? "" : items.front();
  return fmt::format("{} and {}", fmt::join(items.begin(), items.end() - 1, ", "), items.back());
}

std::string numbered_text(std::string_view noun, const std::vector<int64_t>& indices) {
  constexpr size_t kMostRuns = 6;
  std::vector<std::string> runs;
  size_t first = 0;
  for (size_t last = 0; first < indices.size() && runs.size() < kMostRuns; first = ++last) {
    while (last + 1 < indices.size() && indices[last + 1] == indices[last] + 1) ++last;
    runs.push_back(first == last ? std::to_string(indices[first])
                                 : fmt::format("{} to {}", indices[first], indices[last]));
  }
  if (first < indices.size()) runs.push_back(fmt::format("{} more", indices.size() - first));
  return fmt::format("{} {}", indices.size() == 1 ? std::string(noun) : plural(noun),
                     listed(runs, runs.size()));
}

std::vector<std::string> split_words(std::string_view option, std::string_view text) {
  std::vector<std::string> words(1);
  char quote = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\\' && quote != '\'' && i + 1 < text.size()) {
      words.back() += text[++i];
    } else if (quote == 0 ? c == '"' || c == '\'' : c == quote) {
      quote = quote == 0 ? c : '\0';
    } else if (quote == 0 && std::isspace(static_cast<unsigned char>(c)) != 0) {
      words.emplace_back();
    } else {
      words.back() += c;
    }
  }
  if (quote != 0) reject(option, "a {} is not closed", quote);
  std::erase(words, "");
  return words;
}

}  // namespace kernfuzz
