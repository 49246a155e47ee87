#include "cli/export/source.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "cli/export/helpers.hpp"
#include "cli/report/text.hpp"
#include "core/base/error.hpp"

namespace kernfuzz {
namespace {

// What is left of 100 columns after indentation and a variable's name.
constexpr size_t kExpressionWidth = 76;
constexpr size_t kCommentWidth = 96;
constexpr int64_t kMaxLiterals = int64_t{1} << 20U;
/// A repeat is shortened if it covers this many elements.
constexpr size_t kShortestRun = 8;

/// With control characters, line separators and bad UTF-8 escaped, and nothing else.
std::string escaped_line(std::string_view line) {
  std::string result;
  while (!line.empty()) {
    const size_t plain = std::min(line.find_first_of("\"\\"), line.size());
    const std::string quoted = fmt::format("{:?}", line.substr(0, plain));
    result.append(quoted, 1, quoted.size() - 2).append(line.substr(plain, 1));
    line.remove_prefix(std::min(plain + 1, line.size()));
  }
  return result;
}

Names filled_lines(const Names& words, size_t width) {
  Names lines;
  for (const std::string& word : words) {
    if (lines.empty() || lines.back().size() + 1 + word.size() > width) {
      lines.push_back(word);
    } else {
      lines.back() += " " + word;
    }
  }
  return lines;
}

Names words_of(const std::string& line) {
  Names words;
  std::istringstream stream(line);
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

/// Many items to a line, as suits numbers.
std::string packed_list(char open, Names items, char close) {
  std::string line = fmt::format("{}{}{}", open, fmt::join(items, ", "), close);
  if (line.size() <= kExpressionWidth && line.find('\n') == std::string::npos) return line;
  for (std::string& item : items) item += ',';
  const std::string body =
      fmt::format("{}", fmt::join(filled_lines(items, kExpressionWidth), "\n"));
  return fmt::format("{}\n{}{}", open, indented(body, 4), close);
}

/// How many times in a row the `period` items from `first` on come.
size_t repeats_at(const Names& items, size_t first, size_t period) {
  size_t end = first + period;
  while (end < items.size() && items[end] == items[end - period]) ++end;
  return (end - first) / period;
}

}  // namespace

std::string Source::string(std::string_view text) const {
  if (python()) return fmt::format("{:?}", text);
  std::string literal = "\"";
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<uint8_t>(text[i]);
    // Two question marks could start a trigraph.
    if (byte == '"' || byte == '\\' || (byte == '?' && i > 0 && text[i - 1] == '?'))
      literal += '\\';
    literal += byte < ' ' || byte > '~' ? fmt::format("\\{:03o}", byte) : std::string(1, text[i]);
  }
  return literal + '"';
}

std::string Source::comment(std::string_view text) const {
  std::string result;
  std::istringstream stream{std::string(text)};
  for (std::string raw; std::getline(stream, raw);) {
    const std::string whole = escaped_line(raw);
    const bool as_it_is = whole.empty() || whole.starts_with(' ');
    for (std::string line :
         as_it_is ? Names{whole} : filled_lines(words_of(whole), kCommentWidth)) {
      line.erase(line.find_last_not_of(' ') + 1);
      // In C++, either would carry the comment on into the next line.
      if (!python() && (line.ends_with('\\') || line.ends_with("?\?/"))) line += " //";
      result += pick("#", "//") + (line.empty() ? "" : " ") + line + "\n";
    }
  }
  return result;
}

std::string Source::boolean(bool value) const {
  return value ? pick("True", "true") : pick("False", "false");
}

std::string Source::number(double value) {
  if (value == 0 && std::signbit(value)) return "-0.0";
  if (std::isfinite(value)) return fmt::format("{}", value);
  import(pick("math", "cmath"));
  if (std::isnan(value)) return pick("math.nan", "NAN");
  return (value < 0 ? "-" : "") + pick("math.inf", "INFINITY");
}

std::string Source::integers(const Shape& values) const {
  Names items;
  for (const int64_t value : values) items.push_back(std::to_string(value));
  return python() ? packed_list('[', items, ']') : packed_list('{', items, '}');
}

std::string Source::values(const Tensor& tensor) {
  Names literals;
  for (const float value : tensor.values) {
    literals.push_back(std::isfinite(value) ? number_text(value) : number(value));
  }
  return list_with_repeats(literals, tensor.shape.empty() ? 1 : tensor.shape.back());
}

std::string Source::values(std::span<const double> values, const Shape& shape) {
  Names literals;
  for (const double value : values) {
    if (std::isnan(value)) use("ANY");
    literals.push_back(std::isnan(value) ? "ANY" : number(value + 0.0));
  }
  return list_with_repeats(literals, shape.empty() ? 1 : shape.back());
}

std::string Source::list_with_repeats(const Names& literals, size_t row_length) {
  const auto plain = [&](const Names& items) {
    literals_ += std::ssize(items);
    if (literals_ > kMaxLiterals) {
      throw InputError(
          "the test would hold over a million numbers; shrink the case with `kernfuzz "
          "minimize`, or export it --as safetensors");
    }
    return python() ? packed_list('[', items, ']') : packed_list('{', items, '}');
  };
  Names parts;
  Names pending;
  const auto flush = [&] {
    if (!pending.empty()) parts.push_back(pick("*", "") + plain(pending));
    pending.clear();
  };
  for (size_t i = 0; i < literals.size();) {
    size_t period = 1;
    size_t count = repeats_at(literals, i, 1);
    const size_t rows = i % row_length == 0 ? repeats_at(literals, i, row_length) : 0;
    if (rows > 1 && rows * row_length > count)
      std::tie(period, count) = std::pair(row_length, rows);
    if (count < 2 || count * period < kShortestRun) {
      pending.push_back(literals[i++]);
      continue;
    }
    flush();
    const Names once(literals.begin() + i, literals.begin() + i + period);
    const std::string part = period == 1 ? plain(once) : list_with_repeats(once, period);
    use("repeat");
    parts.push_back(
        pick(fmt::format("*{} * {}", part, count), fmt::format("repeat({}, {})", count, part)));
    i += count * period;
  }
  if (parts.empty()) return plain(pending);
  flush();
  if (parts.size() == 1) return parts[0].substr(python() ? 1 : 0);
  use("join");
  return python() ? packed_list('[', parts, ']') : "join(" + packed_list('{', parts, '}') + ")";
}

std::string Source::enclosed(std::string_view open, const Names& items,
                             std::string_view close) const {
  std::string line = fmt::format("{}{}{}", open, fmt::join(items, ", "), close);
  if (items.empty() || (line.size() <= kExpressionWidth && line.find('\n') == std::string::npos))
    return line;
  const bool last_comma = python() || close.starts_with('}');
  const std::string body = fmt::format("{}{}", fmt::join(items, ",\n"), last_comma ? "," : "");
  return fmt::format("{}\n{}{}", open, indented(body, 4), close);
}

std::string Source::list(const Names& items) const {
  return enclosed(pick("[", "{"), items, pick("]", "}"));
}

std::string Source::call(const std::string& function, const Names& arguments) const {
  return enclosed(function + "(", arguments, ")");
}

std::string Source::statement(const std::string& expression) const {
  return expression + pick("", ";");
}

std::string Source::define(const std::string& name, const std::string& value) const {
  return statement(fmt::format("{}{} = {}", pick("", "auto "), name, value));
}

std::string Source::constant(const std::string& python_name, const std::string& cpp_declaration,
                             const std::string& value) const {
  return pick(fmt::format("{} = {}\n", python_name, value),
              fmt::format("constexpr {} = {};\n", cpp_declaration, value));
}

std::string Source::keyword(const std::string& name, const std::string& value) const {
  return pick(name + "=", "/*" + name + "=*/") + value;
}

void Source::import(const std::string& module) {
  imports_.insert(pick("import " + module, "#include <" + module + ">"));
}

Names Source::helpers() {
  Names definitions;
  for (Helper& helper : helpers_in(language_)) {
    if (!helpers_.contains(helper.name)) continue;
    definitions.push_back(std::move(helper.definition));
    imports_.insert(helper.imports.begin(), helper.imports.end());
  }
  return definitions;
}

// In the groups and the order that ruff and clang-format want.
std::string Source::imports() const {
  const Names packages{"import jax", "import kernfuzz", "import numpy as np", "import pytest",
                       "import torch"};
  std::string standard;
  std::string names;
  std::string others;
  for (const std::string& line : imports_) {
    const bool is_other =
        python() ? contains(packages, line.substr(0, line.find('.'))) : line.ends_with(".h>");
    (is_other ? others : (line.starts_with("from ") ? names : standard)) += line + "\n";
  }
  standard += names;
  const char* gap = standard.empty() || others.empty() ? "" : "\n";
  return python() ? standard + gap + others : others + gap + standard;
}

}  // namespace kernfuzz
