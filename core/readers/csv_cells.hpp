// Delimited text, split into cells.
#pragma once

#include <span>
#include <string_view>
#include <vector>

namespace kernfuzz {

struct CsvRow {
  size_t line = 0;                      ///< From 1.
  std::vector<std::string_view> cells;  ///< Without quotes and spaces. The last is not empty.
  bool ends_empty = false;              ///< Empty cells followed those.
};

struct CsvCells {
  char delimiter = ',';      ///< A space stands for any run of spaces and tabs.
  std::vector<CsvRow> rows;  ///< Without comments and blank rows.
};

/// Throws InputError.
CsvCells split_csv(std::string_view text);

/// "#NAME?", "#NUM!" and the like.
bool is_spreadsheet_error(std::string_view cell);

}  // namespace kernfuzz
