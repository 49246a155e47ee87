#include <algorithm>

#include "cli/report/html_grid.hpp"
#include "cli/report/html_parts.hpp"
#include "fuzz/explain/presenter.hpp"

namespace kernfuzz {
namespace {

/// By `Visibility`.
constexpr std::array<Shade, 5> kMaskShades{{{"seen", "allowed"},
                                            {"part", "partly allowed"},
                                            {"masked", "masked"},
                                            {"biased", "huge negative bias"},
                                            {"empty", "a row with nothing allowed"}}};

size_t pooled_visibility(const Block& block,
                         const std::function<Visibility(int64_t, int64_t)>& visibility) {
  Visibility least = Visibility::in_empty_row;
  Visibility most = Visibility::seen;
  for (int64_t row = block.first_row; row < block.last_row; ++row) {
    for (int64_t column = block.first_column; column < block.last_column; ++column) {
      const Visibility own = visibility(row, column);
      least = std::min(least, own);
      most = std::max(most, own);
    }
  }
  return static_cast<size_t>(least == Visibility::seen && most != Visibility::seen &&
                                     most != Visibility::in_empty_row
                                 ? Visibility::partly
                                 : most);
}

}  // namespace

std::string mask_html(const Case& c) {
  const auto own = hooks_or_none(c.op->presenter).mask_view;
  const std::optional<MaskView> view = own != nullptr && !c.expect_error ? own(c) : std::nullopt;
  if (!view) return "";
  return grid_html({view->caption, view->rows, view->columns, view->row_name, view->column_name,
                    kMaskShades,
                    [&](const Block& block) { return pooled_visibility(block, view->at); }});
}

}  // namespace kernfuzz
