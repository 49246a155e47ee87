#include "cli/report/html_grid.hpp"

#include <algorithm>
#include <set>

#include "cli/report/escape.hpp"
#include "cli/report/text.hpp"

namespace kernfuzz {
namespace {

constexpr int64_t kMostCellRows = 48;
constexpr int64_t kMostCellColumns = 64;
constexpr int64_t kLabelWidth = 66;
constexpr int64_t kLabelHeight = 16;

std::string label_svg(int64_t x, int64_t y, const char* anchor, const std::string& text) {
  return fmt::format(R"(<text x="{}" y="{}" text-anchor="{}">{}</text>)", x, y, anchor,
                     markup_text(text));
}

std::string range_label(const std::string& name, int64_t count) {
  return count == 1 ? name + " 0" : fmt::format("{} 0 to {}", name, grouped(count - 1));
}

}  // namespace

std::string grid_html(const Grid& grid) {
  if (grid.rows == 0 || grid.columns == 0) return "";
  const int64_t rows = std::min(grid.rows, kMostCellRows);
  const int64_t columns = std::min(grid.columns, kMostCellColumns);
  const int64_t width = std::clamp<int64_t>(260 / columns, 4, 28);
  const int64_t height = std::clamp<int64_t>(200 / rows, 4, 28);
  const bool ruled = std::min(width, height) >= 10;
  std::set<size_t> used;
  std::string cells;
  for (int64_t row = 0; row < rows; ++row) {
    std::vector<size_t> shades(columns);
    for (int64_t column = 0; column < columns; ++column) {
      shades[column] =
          grid.shade_of({row * grid.rows / rows, (row + 1) * grid.rows / rows,
                         column * grid.columns / columns, (column + 1) * grid.columns / columns});
    }
    used.insert(shades.begin(), shades.end());
    for (int64_t first = 0, last = 1; first < columns; first = last++) {
      while (!ruled && last < columns && shades[last] == shades[first]) ++last;
      cells += fmt::format(R"(<rect class="{}" x="{}" y="{}" width="{}" height="{}"/>)",
                           grid.shades[shades[first]].style, kLabelWidth + first * width,
                           kLabelHeight + row * height, (last - first) * width, height);
    }
  }
  const int64_t baseline = std::max<int64_t>(height / 2 + 4, 9);
  cells += label_svg(kLabelWidth, 11, "start", range_label(grid.column_name, grid.columns));
  cells += label_svg(kLabelWidth - 5, kLabelHeight + baseline, "end", grid.row_name + " 0");
  if (rows > 1) {
    cells +=
        label_svg(kLabelWidth - 5, kLabelHeight + (rows - 1) * height + std::min(baseline, height),
                  "end", grouped(grid.rows - 1));
  }
  std::string legend;
  for (const size_t shade : used) {
    legend += fmt::format("<span><i class=\"{}\"></i>{}</span>", grid.shades[shade].style,
                          markup_text(grid.shades[shade].meaning));
  }
  return fmt::format(
      "<figure><figcaption>{0}</figcaption><svg{1} role=\"img\" aria-label=\"{0}\" width=\"{2}\" "
      "height=\"{3}\" viewBox=\"0 0 {2} {3}\" shape-rendering=\"crispEdges\">{4}</svg>"
      "<div class=\"legend\">{5}</div></figure>\n",
      markup_text(grid.caption), ruled ? " class=\"grid\"" : "",
      kLabelWidth + std::max<int64_t>(columns * width, 110), kLabelHeight + rows * height + 2,
      cells, legend);
}

}  // namespace kernfuzz
