// A softmax case, for people.
#include "fuzz/explain/presenter.hpp"
#include "ops/softmax/hooks.hpp"

namespace kernfuzz {
namespace {

std::optional<MaskView> softmax_mask_view(const Case& c) {
  const std::vector<bool> live = live_logits(c);
  if (!contains(live, false)) return std::nullopt;
  const Rows rows = rows_of(c);
  std::vector<bool> is_empty(rows.count, true);
  for (int64_t row = 0; row < rows.count; ++row) {
    for (int64_t j = 0; j < rows.width && is_empty[row]; ++j)
      is_empty[row] = !live[rows.at(row, j)];
  }
  return MaskView{"Mask", rows.count, rows.width, "row", "entry", [=](int64_t row, int64_t j) {
                    return is_empty[row]
                               ? Visibility::in_empty_row
                               : (live[rows.at(row, j)] ? Visibility::seen : Visibility::masked);
                  }};
}

}  // namespace

const Presenter* softmax_presenter() {
  static const Presenter hooks{.mask_view = softmax_mask_view};
  return &hooks;
}

}  // namespace kernfuzz
