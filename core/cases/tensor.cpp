#include "core/cases/tensor.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <numeric>

#include <cstring>
#include "core/base/vectorised.hpp"

namespace kernfuzz {
namespace {

Shape strides_after_resize(const Tensor& before, const Shape& shape) {
  if (before.strides.empty()) return {};
  Shape strides(shape.size(), 0);
  int64_t old_end = 1;
  int64_t new_end = 1;
  for (const size_t dim : memory_order(before.strides)) {
    const int64_t stride = before.strides[dim];
    if (stride == 0) continue;
    strides[dim] = new_end + std::max<int64_t>(stride - old_end, 0);
    old_end = std::max(old_end, stride * before.shape[dim]);
    new_end = strides[dim] * std::max<int64_t>(shape[dim], 1);
  }
  return strides == contiguous_strides(shape) ? Shape{} : strides;
}

template <typename Test>
bool all_values(const Tensor& tensor, Test test) {
  return vectorised([values = std::span(tensor.values), test](auto /*bytes*/) {
    int32_t failed = 0;
    for (const float value : values) failed |= test(value) ? 0 : 1;
    return failed == 0;
  });
}

}  // namespace

int64_t element_count(std::span<const int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

Tensor filled(DType dtype, Shape shape, float value) {
  Tensor tensor{.dtype = dtype, .shape = std::move(shape)};
  tensor.values.assign(element_count(tensor.shape), value);
  return tensor;
}

void convert(Tensor& tensor, DType dtype) {
  tensor.dtype = dtype;
  if (dtype == DType::boolean) {
    for (float& value : tensor.values)
      value = std::isfinite(value) ? round_to(dtype, value) : value;
    return;
  }
  vectorised([values = std::span(tensor.values), format = format_of(dtype)](auto /*bytes*/) {
    for (float& value : values) value = std::isfinite(value) ? saturate(format, value) : value;
  });
}

// Magnitudes are ordered as their bits are, and a maximum of integers vectorises.
double peak(const Tensor& tensor) {
  return vectorised([values = std::span(tensor.values)](auto /*bytes*/) {
    int32_t greatest = 0;
    for (const float value : values) {
      const int32_t bits = std::bit_cast<int32_t>(value) & INT32_MAX;
      greatest = std::max(greatest, bits < std::bit_cast<int32_t>(INFINITY) ? bits : 0);
    }
    return std::bit_cast<float>(greatest);
  });
}

bool all_below(const Tensor& tensor, float limit) {
  return all_values(tensor, [limit](float value) { return std::abs(value) < limit; });
}

bool all_normal(const Tensor& tensor) {
  return all_values(tensor, [](float value) {
    const uint32_t bits = std::bit_cast<uint32_t>(value) & INT32_MAX;
    return bits == 0 || bits - 0x00800000U < 0x7f000000U;
  });
}

bool all_below_infinity(const Tensor& tensor) {
  return all_values(tensor, [](float value) { return value < INFINITY; });
}

Shape contiguous_strides(const Shape& shape) {
  Shape strides(shape.size());
  int64_t stride = 1;
  for (size_t dim = shape.size(); dim-- > 0;) {
    strides[dim] = stride;
    stride *= std::max<int64_t>(shape[dim], 1);
  }
  return strides;
}

Shape strides_of(const Tensor& tensor) {
  return tensor.strides.empty() ? contiguous_strides(tensor.shape) : tensor.strides;
}

Shape broadcast_strides(const Shape& shape, size_t rank) {
  Shape strides = contiguous_strides(shape);
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (shape[dim] == 1) strides[dim] = 0;
  }
  strides.insert(strides.begin(), rank - shape.size(), 0);
  return strides;
}

int64_t memory_extent(const Shape& shape, const Shape& strides) {
  if (element_count(shape) == 0) return 0;
  int64_t extent = 1;
  for (size_t dim = 0; dim < shape.size(); ++dim) extent += (shape[dim] - 1) * strides[dim];
  return extent;
}

std::vector<size_t> memory_order(const Shape& strides) {
  std::vector<size_t> order(strides.size());
  std::iota(order.rbegin(), order.rend(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t dim) { return strides[dim]; });
  return order;
}

Shape unravel(int64_t flat, const Shape& shape) {
  Shape index(shape.size());
  for (size_t dim = shape.size(); dim-- > 0;) {
    index[dim] = flat % shape[dim];
    flat /= shape[dim];
  }
  return index;
}

Tensor take(const Tensor& tensor, size_t dim, std::span<const int64_t> indices) {
  const std::span<const int64_t> shape = tensor.shape;
  const int64_t outer = element_count(shape.first(dim));
  const int64_t inner = element_count(shape.subspan(dim + 1));
  Tensor result{.dtype = tensor.dtype, .shape = tensor.shape, .offset = tensor.offset};
  result.shape[dim] = std::ssize(indices);
  result.strides = strides_after_resize(tensor, result.shape);
  result.values.reserve(element_count(result.shape));
  for (int64_t block = 0; block < outer; ++block) {
    for (const int64_t index : indices) {
      const auto first = tensor.values.begin() + (block * shape[dim] + index) * inner;
      result.values.insert(result.values.end(), first, first + inner);
    }
  }
  return result;
}

void drop_dim(Tensor& tensor, size_t dim) {
  tensor.shape.erase(tensor.shape.begin() + static_cast<ptrdiff_t>(dim));
  if (!tensor.strides.empty())
    tensor.strides.erase(tensor.strides.begin() + static_cast<ptrdiff_t>(dim));
}

std::string packed_bytes(const Tensor& tensor) {
  const size_t bits = format_of(tensor.dtype).bits;
  std::string bytes(bytes_of(tensor.dtype, std::ssize(tensor.values)), '\0');
  for (size_t i = 0; i < tensor.values.size(); ++i) {
    const uint32_t code = encode(tensor.dtype, tensor.values[i]) << (i * bits % 8);
    for (size_t bit = 0; bit < bits; bit += 8) {
      char& byte = bytes[(i * bits + bit) / 8];
      byte = static_cast<char>(static_cast<uint8_t>(byte) | (code >> bit));
    }
  }
  return bytes;
}

Tensor unpacked_tensor(DType dtype, Shape shape, std::string_view bytes) {
  const size_t bits = format_of(dtype).bits;
  Tensor tensor = filled(dtype, std::move(shape), 0);
  for (size_t i = 0; i < tensor.values.size(); ++i) {
    uint32_t code = 0;
    std::memcpy(&code, &bytes[i * bits / 8], (bits + 7) / 8);
    tensor.values[i] = decode(dtype, (code >> (i * bits % 8)) & (UINT32_MAX >> (32 - bits)));
  }
  return tensor;
}

std::string shape_text(const Shape& shape) { return fmt::format("{}", fmt::join(shape, "x")); }

std::string number_text(float value) {
  if (std::isnan(value)) return "nan";
  if (value == 0 && std::signbit(value)) return "-0.0";
  const std::string text = fmt::format("{}", value);
  // Readers go through a double, which for a few literals rounds to a neighbouring float.
  const bool survives = round_to(DType::fp32, std::strtod(text.c_str(), nullptr)) == value;
  return survives ? text : fmt::format("{}", static_cast<double>(value));
}

}  // namespace kernfuzz
