#include "core/cases/array_views.hpp"

#include "core/cases/saved_layout.hpp"

namespace kernfuzz {

Array sliced(Array array, size_t dim, Stretch stretch) {
  if (array.shape[dim] == 1 && stretch.count > 0) return array;
  array.shape[dim] = stretch.count;
  if (element_count(array.shape) > 0)
    array.bytes.remove_prefix(stretch.first * array.strides[dim] * bytes_of(array.element));
  return array;
}

Array transposed(Array array, size_t a, size_t b) {
  std::swap(array.shape[a], array.shape[b]);
  std::swap(array.strides[a], array.strides[b]);
  return array;
}

Array unsqueezed(Array array, size_t dim, size_t rank) {
  const size_t added = rank - array.shape.size();
  array.shape.insert(array.shape.begin() + static_cast<ptrdiff_t>(dim), added, 1);
  array.strides.insert(array.strides.begin() + static_cast<ptrdiff_t>(dim), added, 0);
  return array;
}

Array without_first_dim(Array array) {
  array.shape.erase(array.shape.begin());
  array.strides.erase(array.strides.begin());
  return array;
}

Array split(Array array, size_t dim, int64_t outer) {
  array = unsqueezed(array, dim, array.shape.size() + 1);
  array.shape[dim] = outer;
  array.shape[dim + 1] /= outer;
  array.strides[dim] = array.strides[dim + 1] * array.shape[dim + 1];
  return array;
}

Tensor load_tensor(const Array& array, DType dtype, const Shape& shape, int64_t first) {
  Tensor tensor{dtype, shape};
  tensor.values.reserve(element_count(shape));
  for_each_block(array, {first, element_count(shape)}, [&](int64_t, std::span<double> values) {
    for (const double value : values)
      tensor.values.push_back(std::isfinite(value) ? saturate(dtype, value)
                                                   : static_cast<float>(value));
  });
  return tensor;
}

Tensor load_tensor(const Array& array, DType dtype) {
  Tensor tensor = load_tensor(array, dtype, array.shape, 0);
  lay_out_like(array, tensor);
  return tensor;
}

}  // namespace kernfuzz
