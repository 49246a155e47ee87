// Views of a saved array, which copy nothing, and the step from one to a tensor.
#pragma once

#include "core/cases/array.hpp"

namespace kernfuzz {

struct Stretch {
  int64_t first = 0;
  int64_t count = 0;

  bool operator==(const Stretch&) const = default;
};

/// A dimension of size 1 is left as it is, since it broadcasts.
Array sliced(Array array, size_t dim, Stretch stretch);
Array transposed(Array array, size_t a, size_t b);
/// Inserts dimensions of size 1 at `dim` until it has `rank` of them.
Array unsqueezed(Array array, size_t dim, size_t rank);
/// Its first entry along the first dimension.
Array without_first_dim(Array array);
/// Makes one dimension into two, the first of size `outer`, which divides it.
Array split(Array array, size_t dim, int64_t outer);

/// Elements in row-major order from `first`, rounded to `dtype`. Finite values stay finite.
Tensor load_tensor(const Array& array, DType dtype, const Shape& shape, int64_t first = 0);
/// The whole array, laid out as it was in memory.
Tensor load_tensor(const Array& array, DType dtype);

/// Calls `visit(flat index of the first, values)` on one block of elements after another.
template <typename Visit>
void for_each_block(const Array& array, Stretch elements, Visit visit) {
  constexpr int64_t kBlock = 1 << 12;
  std::vector<double> block(kBlock);
  for (int64_t done = 0; done < elements.count; done += kBlock) {
    const auto values = std::span(block).first(std::min(kBlock, elements.count - done));
    read_values(array, elements.first + done, values);
    visit(elements.first + done, values);
  }
}

}  // namespace kernfuzz
