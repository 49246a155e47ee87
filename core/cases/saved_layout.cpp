#include "core/cases/saved_layout.hpp"

#include <algorithm>

namespace kernfuzz {
namespace {

// A longer gap, as in a KV cache, would waste memory. It is shortened by a multiple of this, which
// keeps its alignment.
constexpr int64_t kLongestGap = 256;

}  // namespace

void lay_out_like(const Array& saved, Tensor& tensor) {
  tensor.strides.clear();
  Shape strides = contiguous_strides(tensor.shape);
  int64_t saved_extent = 1;  // up to the last element of the inner dimensions
  int64_t saved_end = 1;     // and with the gap after that
  int64_t end = 1;
  for (const size_t dim : memory_order(saved.strides)) {
    if (saved.shape[dim] < 2) continue;
    if (saved.strides[dim] == 0) {
      if (tensor.shape[dim] > 1) strides[dim] = 0;
      continue;
    }
    if (saved.strides[dim] < saved_extent) return;
    const int64_t gap = std::max<int64_t>(saved.strides[dim] - saved_end, 0);
    saved_extent += saved.strides[dim] * (saved.shape[dim] - 1);
    saved_end = saved.strides[dim] * saved.shape[dim];
    if (tensor.shape[dim] < 2) continue;
    strides[dim] = end + (gap == 0 ? 0 : (gap - 1) % kLongestGap + 1);
    end = strides[dim] * tensor.shape[dim];
  }
  if (strides != contiguous_strides(tensor.shape)) tensor.strides = strides;
}

void lay_out_rows_like(const Array& saved, Tensor& rows) {
  Array matrix = saved;
  matrix.shape = {1, saved.shape.back()};
  matrix.strides = {0, saved.strides.back()};
  // The leading dimension with the least stride stands for all. It is 0 only if all of theirs are.
  for (size_t dim = 0; dim + 1 < saved.shape.size(); ++dim) {
    const int64_t stride = saved.strides[dim];
    if (saved.shape[dim] > 1 &&
        (matrix.strides[0] == 0 || (stride != 0 && stride < matrix.strides[0]))) {
      matrix.shape[0] = saved.shape[dim];
      matrix.strides[0] = stride;
    }
  }
  lay_out_like(matrix, rows);
}

}  // namespace kernfuzz
