#pragma once

#include <cstdint>

namespace kernfuzz {

/// The sets of elements of a tensor that an op reduces together.
struct Rows {
  int64_t count;
  int64_t width;
  int64_t step;  ///< Between a row's elements: more than 1 along an inner axis.

  /// The flat index of element `i` of a row.
  int64_t at(int64_t row, int64_t i) const {
    return step == 1 ? row * width + i : (row / step * width + i) * step + row % step;
  }
};

/// Keys first, ..., last - 1 of a sequence.
struct KeyRange {
  int64_t first;
  int64_t last;
};

}  // namespace kernfuzz
