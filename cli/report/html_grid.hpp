// Draws a matrix as coloured cells.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>

namespace kernfuzz {

struct Shade {
  const char* style;  ///< A class of the page's style sheet.
  const char* meaning;
};

/// Rows and columns first, ..., last - 1 of the matrix.
struct Block {
  int64_t first_row;
  int64_t last_row;
  int64_t first_column;
  int64_t last_column;
};

struct Grid {
  std::string caption;
  int64_t rows;
  int64_t columns;
  std::string row_name;  ///< "query"
  std::string column_name;
  std::span<const Shade> shades;
  /// An index of `shades`. A large matrix has many entries in each cell.
  std::function<size_t(const Block&)> shade_of;
};

/// A figure with its legend; empty for an empty matrix.
std::string grid_html(const Grid& grid);

}  // namespace kernfuzz
