// A table of numbers, as spreadsheets, pandas and np.savetxt write it.
#include <algorithm>

#include "core/readers/csv_cells.hpp"
#include "core/readers/formats.hpp"
#include "core/readers/text_values.hpp"

namespace kernfuzz {
namespace {

using Cells = std::span<const std::string_view>;

constexpr size_t kNowhere = std::string_view::npos;

/// Whether `mark` could be separating thousands in this number, as in "-12,345".
bool could_group(std::string_view number, char mark) {
  number.remove_prefix(std::min(number.find_first_of("0123456789.,"), number.size()));
  const size_t first = number.find(mark);
  if (first == 0 || first > 3 || number[0] == '0' || (number.size() - first) % 4 != 0) return false;
  for (size_t i = 0; i < number.size(); ++i) {
    const bool wants_mark = i >= first && (i - first) % 4 == 0;
    if (wants_mark ? number[i] != mark : number[i] < '0' || number[i] > '9') return false;
  }
  return true;
}

std::optional<TextValue> cell_value(std::string_view cell, char decimal_mark) {
  if (cell.size() == 1 || cell.find(decimal_mark == '.' ? "," : ".") == kNowhere) {
    if (decimal_mark == '.') return parse_text_value(cell);
  } else if (!could_group(cell.substr(0, cell.find(decimal_mark)),
                          decimal_mark == '.' ? ',' : '.')) {
    return std::nullopt;
  }
  std::string plain(cell);
  std::erase(plain, decimal_mark == '.' ? ',' : '.');
  std::ranges::replace(plain, ',', '.');
  return parse_text_value(plain);
}

bool is_value_cell(std::string_view cell) {
  return cell_value(cell, '.') || cell_value(cell, ',') || is_spreadsheet_error(cell) ||
         cell == "...";
}

/// 0, 1, 2 and so on, or 1, 2, 3.
bool counts_up(Cells cells) {
  const size_t first = !cells.empty() && cells[0] == "1" ? 1 : 0;
  for (size_t i = 0; i < cells.size(); ++i) {
    if (cells[i] != std::to_string(first + i)) return false;
  }
  return !cells.empty();
}

class CsvTable {
 public:
  explicit CsvTable(CsvCells cells) : delimiter_(cells.delimiter), rows_(std::move(cells.rows)) {}

  Contents read() {
    drop_text_rows();
    drop_margin();
    drop_numbered_header();
    expect_rectangle();
    drop_index_column();

    const char decimal_mark = find_decimal_mark();
    TextValues values;
    for (const CsvRow& row : rows_) {
      for (size_t column = first_column_; column < row.cells.size(); ++column) {
        const std::optional<TextValue> value = cell_value(row.cells[column], decimal_mark);
        if (!value) reject_cell(row, column);
        values.add(*value);
      }
    }
    // As np.loadtxt does, a single row or column is a vector.
    Shape shape{std::ssize(rows_), std::ssize(cells_of(rows_[0]))};
    if (shape[0] == 1 || shape[1] == 1) shape = {shape[0] * shape[1]};
    Array array = std::move(values).to_array(shape);
    return {delimiter_ == ' ' ? "text table" : "CSV",
            {{.load = [array = std::move(array)] { return Array(array); }}},
            notes_};
  }

 private:
  Cells cells_of(const CsvRow& row) const {
    return Cells(row.cells).subspan(std::min(first_column_, row.cells.size()));
  }
  static std::string place_of(const CsvRow& row, size_t column) {
    return fmt::format("line {}, cell {}", row.line, column + 1);
  }

  [[noreturn]] static void reject_cell(const CsvRow& row, size_t column) {
    const std::string_view cell = row.cells[column];
    const std::string place = place_of(row, column);
    if (cell.empty()) reject(place, "it is empty; write 0, nan or whatever it stands for");
    if (cell == "...")
      reject(place,
             "values were left out (\"...\"); save the whole tensor with torch.save or np.save");
    if (is_spreadsheet_error(cell)) {
      reject(
          place,
          "\"{}\" is a spreadsheet's error. It takes -inf for a formula, so use the file as it was "
          "before, or replace these cells with -1e30",
          excerpt(cell));
    }
    reject(place, "\"{}\" is not a number, true or false", excerpt(cell));
  }

  void drop_rows(size_t count) {
    if (count == 0) return;
    header_ = rows_[count - 1];
    notes_.push_back(count == 1 ? fmt::format("line {} was taken for a header", header_.line)
                                : fmt::format("lines {} to {} were taken for a header",
                                              rows_[0].line, header_.line));
    rows_.erase(rows_.begin(), rows_.begin() + count);
  }

  void drop_text_rows() {
    const auto first = std::ranges::find_if(
        rows_, [](const CsvRow& row) { return std::ranges::any_of(row.cells, is_value_cell); });
    if (first == rows_.end())
      throw InputError(rows_.empty() ? "it is empty" : "it holds no numbers");
    drop_rows(first - rows_.begin());
  }

  /// Empty columns to the left of the table.
  void drop_margin() {
    first_column_ = kNowhere;
    for (const CsvRow& row : rows_) {
      const auto first = std::ranges::find_if_not(row.cells, &std::string_view::empty);
      first_column_ = std::min<size_t>(first_column_, first - row.cells.begin());
    }
    if (first_column_ > 0 || std::ranges::all_of(rows_, &CsvRow::ends_empty)) {
      notes_.emplace_back("empty columns beside the table were left out");
    }
  }

  /// Whether 0, 1, 2... are labels, going by the values from this row and column on.
  bool are_labels(size_t count, size_t first_row, size_t skipped_columns, const std::string& place,
                  std::string_view advice) const {
    bool booleans = true;
    bool integers = false;
    bool mask = true;
    for (const CsvRow& row : std::span(rows_).subspan(first_row)) {
      for (size_t column = first_column_ + skipped_columns; column < row.cells.size(); ++column) {
        const std::string_view cell = row.cells[column];
        const TextValue value =
            cell_value(cell, '.').value_or(cell_value(cell, ',').value_or(TextValue{}));
        booleans &= value.form == TextValue::Form::boolean;
        integers |= value.form == TextValue::Form::integer;
        mask &= value.number == 0 || value.number == 1 || value.number <= -1000;
      }
    }
    if (count < 3) return booleans;
    if (mask || !integers) return true;
    reject(
        place,
        "these numbers count up, so they could be labels or values. {}; if they are values, write "
        "the first as a decimal, such as 0.0",
        advice);
  }

  /// pandas numbers the columns, after a cell for the index if it writes one.
  void drop_numbered_header() {
    if (rows_.size() < 2) return;
    const Cells first = cells_of(rows_[0]);
    const bool has_corner =
        !is_value_cell(first[0]) && counts_up(first.subspan(1)) &&
        (first[0].empty() || first.size() > 3 || is_value_cell(cells_of(rows_[1])[0]));
    if (has_corner || (header_.cells.size() != rows_[0].cells.size() && counts_up(first) &&
                       are_labels(first.size(), 1, 0, fmt::format("line {}", rows_[0].line),
                                  "If they are labels, save without them (header=False)"))) {
      drop_rows(1);
      has_corner_ = has_corner;
    } else if (header_.cells.size() != rows_[0].cells.size() && first[0] == "0" &&
               counts_up(first)) {
      settle_short_header(first.size());
    }
  }

  /// pandas heads one column with "0", and two with "0,1".
  void settle_short_header(size_t columns) {
    const size_t line = rows_[0].line;
    // Whatever wrote 0.0 would not have written a value as 0.
    const bool decimals = std::ranges::any_of(rows_, [&](const CsvRow& row) {
      return row.cells.size() > first_column_ && row.cells[first_column_] == "0.0";
    });
    if (decimals && cells_of(rows_[1]).size() == columns) return drop_rows(1);
    if (columns == 1 && cells_of(rows_[1]).size() == 1) {
      reject(fmt::format("line {}", line),
             "this 0 is ambiguous: it could be a label, as pandas writes above a column, or a "
             "value. If it is a label, save without it (header=False); if it is a value, write it "
             "as a decimal, 0.0");
    }
    // "0,1" is far more often part of a small mask.
    notes_.push_back(fmt::format(
        "line {} was read as values; if it is a header, save without it (header=False)", line));
  }

  void expect_rectangle() const {
    for (const CsvRow& row : rows_) {
      if (row.cells.size() == rows_[0].cells.size()) continue;
      reject(fmt::format("line {}", row.line), "it has {} cells, but line {} has {}{}",
             cells_of(row).size(), rows_[0].line, cells_of(rows_[0]).size(),
             &row == &rows_.back() ? "; the file may be cut short" : "");
    }
    // pandas writes NaN as nothing, so a whole column of them shows only in the header.
    if (has_corner_ && header_.cells.size() > rows_[0].cells.size()) {
      reject(place_of(rows_[0], rows_[0].cells.size()),
             "it is empty; write 0, nan or whatever it stands for");
    }
  }

  void drop_index_column() {
    if (cells_of(rows_[0]).size() < 2) return;
    std::vector<std::string_view> column;
    column.reserve(rows_.size());
    for (const CsvRow& row : rows_) column.push_back(row.cells[first_column_]);
    const bool unnamed = header_.cells.size() == rows_[0].cells.size() &&
                         (cells_of(header_)[0].empty() || cells_of(header_)[0] == "Unnamed: 0" ||
                          cells_of(header_)[0] == "index");
    const bool words = (rows_.size() > 1 || !header_.cells.empty()) &&
                       std::ranges::none_of(column, [](std::string_view cell) {
                         return cell.empty() || is_value_cell(cell);
                       });
    if (has_corner_ || unnamed || words ||
        (counts_up(column) &&
         are_labels(column.size(), 0, 1, fmt::format("column {}", first_column_ + 1),
                    "If they are labels, save without them (index=False)"))) {
      notes_.push_back(fmt::format("column {} was taken for row labels", ++first_column_));
    }
  }

  /// One cell that can be read only one way settles it for all.
  char find_decimal_mark() const {
    std::string doubt;
    for (const CsvRow& row : rows_) {
      for (size_t column = first_column_; column < row.cells.size(); ++column) {
        const std::string_view cell = row.cells[column];
        if (cell.size() == 1 || cell.find_first_of(".,") == kNowhere) continue;
        const bool point = cell_value(cell, '.').has_value();
        const bool comma = cell_value(cell, ',').has_value();
        if (point != comma) return point ? '.' : ',';
        // A point groups thousands only where the comma is decimal, and there the delimiter is ";".
        if (point && doubt.empty() && (cell.find(',') != kNowhere || delimiter_ == ';')) {
          doubt = fmt::format(
              "{}: \"{}\" could have decimals or a thousands separator, and no other cell "
              "tells which. Save it as comma-separated, with decimal points and no separators",
              place_of(row, column), excerpt(cell));
        }
      }
    }
    if (!doubt.empty()) throw InputError(doubt);
    return '.';
  }

  char delimiter_;
  std::vector<CsvRow> rows_;
  CsvRow header_;            ///< The last row that was dropped.
  bool has_corner_ = false;  ///< The header numbers every column but the first.
  size_t first_column_ = 0;
  std::vector<std::string> notes_;
};

}  // namespace

Contents read_csv(std::string_view text) { return CsvTable(split_csv(text)).read(); }

}  // namespace kernfuzz
