#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/cases/dtype.hpp"

namespace kernfuzz {

using Shape = std::vector<int64_t>;

/// Values in row-major order, each exact in `dtype`. `strides` and `offset` say how a kernel finds
/// them in memory, and do not change what they mean.
struct Tensor {
  DType dtype = DType::fp32;
  Shape shape;
  std::vector<float> values;
  Shape strides;       ///< In elements; empty when contiguous.
  int64_t offset = 0;  ///< Elements from an aligned address to the first value.

  bool operator==(const Tensor&) const = default;
};

/// As `std::less`. Names are so short that a call of `memcmp` costs more than this loop.
struct NameOrder {
  using is_transparent = void;  // NOLINT(readability-identifier-naming)

  bool operator()(std::string_view a, std::string_view b) const {
    for (size_t i = 0; i < a.size() && i < b.size(); ++i) {
      if (a[i] != b[i]) return std::char_traits<char>::lt(a[i], b[i]);
    }
    return a.size() < b.size();
  }
};

using Tensors = std::map<std::string, Tensor, NameOrder>;

int64_t element_count(std::span<const int64_t> shape);
Tensor filled(DType dtype, Shape shape, float value);
/// Changes the dtype. Finite values stay finite.
void convert(Tensor& tensor, DType dtype);

/// The greatest finite magnitude.
double peak(const Tensor& tensor);
/// Whether no value is NaN, and no magnitude is `limit` or more.
bool all_below(const Tensor& tensor, float limit);
inline bool all_finite(const Tensor& tensor) { return all_below(tensor, INFINITY); }
/// Whether each value is zero, or finite and not subnormal in FP32.
bool all_normal(const Tensor& tensor);
/// Whether each value is finite or -inf.
bool all_below_infinity(const Tensor& tensor);

Shape contiguous_strides(const Shape& shape);
Shape strides_of(const Tensor& tensor);
/// Strides that read a tensor of `shape` as one of `rank` dimensions, broadcast as NumPy does.
Shape broadcast_strides(const Shape& shape, size_t rank);
/// Elements of memory from the first value to just past the last.
int64_t memory_extent(const Shape& shape, const Shape& strides);
/// The dimensions from the least stride to the greatest.
std::vector<size_t> memory_order(const Shape& strides);
Shape unravel(int64_t flat, const Shape& shape);

/// Calls `visit(flat index, position in memory)` for each element, in row-major order.
template <typename Visit>
void for_each_position(const Shape& shape, const Shape& strides, Visit visit) {
  const int64_t count = element_count(shape);
  const size_t outer = shape.empty() ? 0 : shape.size() - 1;
  const int64_t width = shape.empty() ? 1 : shape.back();
  const int64_t step = shape.empty() ? 0 : strides.back();
  Shape index(outer, 0);
  int64_t position = 0;
  for (int64_t flat = 0; flat < count; flat += width) {
    for (int64_t i = 0; i < width; ++i) visit(flat + i, position + i * step);
    for (size_t dim = outer; dim-- > 0;) {
      position += strides[dim];
      if (++index[dim] < shape[dim]) break;
      position -= strides[dim] * shape[dim];
      index[dim] = 0;
    }
  }
}

/// Keeps these indices of one dimension, which may repeat. The layout keeps its order and gaps.
Tensor take(const Tensor& tensor, size_t dim, std::span<const int64_t> indices);

/// Removes a dimension of size 1.
void drop_dim(Tensor& tensor, size_t dim);

/// The elements side by side, as `bytes_of` counts them.
std::string packed_bytes(const Tensor& tensor);
/// The reverse. `bytes` must hold them all.
Tensor unpacked_tensor(DType dtype, Shape shape, std::string_view bytes);

/// "2x3x4"
std::string shape_text(const Shape& shape);
/// The shortest literal that reads back as the same float.
std::string number_text(float value);

}  // namespace kernfuzz
