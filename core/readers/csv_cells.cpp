#include "core/readers/csv_cells.hpp"

#include <algorithm>

#include "core/readers/text_values.hpp"

namespace kernfuzz {
namespace {

constexpr size_t kMaxCsvRows = size_t{1} << 24U;

bool is_csv_comment(std::string_view line) {
  return (line.starts_with('#') && !is_spreadsheet_error(line)) || line.starts_with("```");
}

/// Told from the last line of values, since a title or a header may hold any punctuation.
char find_delimiter(std::string_view text) {
  std::string_view line;
  while (!text.empty() &&
         (line.find_first_not_of(",;|\t\" ") == std::string_view::npos || is_csv_comment(line))) {
    const size_t start = text.find_last_of("\r\n") + 1;
    line = without_spaces(text.substr(start));
    text = text.substr(0, start == 0 ? 0 : start - 1);
  }
  std::string unquoted;
  bool within_quotes = false;
  for (const char byte : line) {
    if (byte == '"') within_quotes = !within_quotes;
    if (!within_quotes) unquoted += byte;
  }
  // A tab beside another delimiter is only padding.
  const bool tabs_pad =
      unquoted.find(",\t") != std::string::npos || unquoted.find("\t,") != std::string::npos;
  for (const char delimiter : std::string_view(tabs_pad ? ";|," : ";|\t, ")) {
    if (unquoted.find(delimiter) != std::string::npos) return delimiter;
  }
  return ',';
}

class CsvSplitter {
 public:
  CsvSplitter(std::string_view text, char delimiter, size_t line)
      : text_(text), delimiter_(delimiter), line_(line) {}

  std::vector<CsvRow> split() {
    std::vector<CsvRow> rows;
    for (; !text_.empty(); ++line_) {
      CsvRow row{line_};
      skip_padding();
      if (is_csv_comment(text_))
        text_.remove_prefix(std::min(text_.find_first_of("\r\n"), text_.size()));
      if (!rows.empty()) row.cells.reserve(rows.back().cells.size());
      const char* const start = text_.data();
      while (!at_line_end()) row.cells.push_back(take_cell());
      row.ends_empty = text_.data() != start && delimiter_ != ' ' && text_.data()[-1] == delimiter_;
      text_.remove_prefix(text_.starts_with("\r\n") ? 2 : std::min<size_t>(1, text_.size()));
      while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
      if (!row.cells.empty()) rows.push_back(std::move(row));
      if (rows.size() > kMaxCsvRows) fail("it has over 2^24 rows");
    }
    return rows;
  }

 private:
  [[noreturn]] void fail(std::string_view cause) const {
    reject(fmt::format("line {}", line_), "{}", cause);
  }
  bool at_line_end() const { return text_.empty() || text_[0] == '\r' || text_[0] == '\n'; }
  bool ends_cell(char byte) const {
    return byte == delimiter_ || byte == '\r' || byte == '\n' ||
           (delimiter_ == ' ' && byte == '\t');
  }
  void skip_padding() {
    while (text_.starts_with(' ') || (text_.starts_with('\t') && delimiter_ != '\t'))
      text_.remove_prefix(1);
  }

  std::string_view take_quoted() {
    size_t end = text_.find('"', 1);
    while (end != std::string_view::npos && text_.substr(end).starts_with("\"\""))
      end = text_.find('"', end + 2);
    if (end == std::string_view::npos) fail("a quote is never closed, so it may be cut short");
    const std::string_view cell = text_.substr(1, end - 1);
    line_ += std::ranges::count(cell, '\n');
    text_.remove_prefix(end + 1);
    if (delimiter_ != ' ') skip_padding();
    return cell;
  }

  std::string_view take_cell() {
    if (++cells_ > kMaxTextValues)
      fail("it has over 2^27 cells; save it with torch.save or np.save");
    const std::string_view whole = text_;
    const std::string_view quoted = text_.starts_with('"') ? take_quoted() : std::string_view();
    size_t size = 0;
    while (size < text_.size() && !ends_cell(text_[size])) ++size;
    text_.remove_prefix(size);
    const std::string_view cell = size == 0 ? quoted : whole.substr(0, whole.size() - text_.size());
    if (!at_line_end()) text_.remove_prefix(1);
    skip_padding();
    return without_spaces(cell);
  }

  std::string_view text_;
  char delimiter_;
  size_t line_;
  size_t cells_ = 0;
};

}  // namespace

bool is_spreadsheet_error(std::string_view cell) {
  if (!cell.starts_with('#')) return false;
  const size_t end = cell.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ/0", 1);
  return cell.starts_with("#N/A") ||
         (end > 1 && end < cell.size() && (cell[end] == '?' || cell[end] == '!'));
}

CsvCells split_csv(std::string_view text) {
  // Excel's own way to name the delimiter.
  for (const std::string_view start : {"sep=", "\"sep="}) {
    if (!text.starts_with(start) || text.size() == start.size()) continue;
    const char delimiter = text[start.size()];
    text.remove_prefix(std::min(text.find_first_of("\r\n"), text.size()));
    return {delimiter, CsvSplitter(text, delimiter, 1).split()};
  }
  const char delimiter = find_delimiter(text);
  return {delimiter, CsvSplitter(text, delimiter, 1).split()};
}

}  // namespace kernfuzz
