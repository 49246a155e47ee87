#include "core/cases/array.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <stdexcept>

namespace kernfuzz {
namespace {

struct ElementFormat {
  std::string_view name;
  int bytes;
};

constexpr std::array<ElementFormat, 16> kElementFormats{{{"bool", 1},
                                                         {"int8", 1},
                                                         {"int16", 2},
                                                         {"int32", 4},
                                                         {"int64", 8},
                                                         {"uint8", 1},
                                                         {"uint16", 2},
                                                         {"uint32", 4},
                                                         {"uint64", 8},
                                                         {"fp16", 2},
                                                         {"bf16", 2},
                                                         {"fp32", 4},
                                                         {"fp64", 8},
                                                         {"fp8_e4m3", 1},
                                                         {"fp8_e5m2", 1},
                                                         {"fp8_e8m0", 1}}};

/// Elements that are evenly spaced in memory.
struct MemoryRun {
  const char* first;
  int64_t stride;
  bool swapped;
  std::span<double> values;
};

template <typename Stored>
double plain_value(Stored stored) {
  return static_cast<double>(stored);
}

template <DType kDType, typename Stored>
double decoded_value(Stored bits) {
  return decode(kDType, bits);
}

template <typename Stored, double (*kValue)(Stored) = plain_value<Stored>>
void read_stretch_of(const MemoryRun& stretch) {
  const char* const first = stretch.first;
  double* const values = stretch.values.data();
  const size_t count = stretch.values.size();
  if (stretch.stride == 1 && !stretch.swapped) {
#pragma omp simd
    for (size_t i = 0; i < count; ++i) {
      Stored stored;
      std::memcpy(&stored, first + i * sizeof(Stored), sizeof(Stored));
      values[i] = kValue(stored);
    }
    return;
  }
  for (size_t i = 0; i < count; ++i) {
    std::array<char, sizeof(Stored)> bytes{};
    std::memcpy(bytes.data(), first + i * stretch.stride * sizeof(Stored), sizeof(Stored));
    if (stretch.swapped) std::ranges::reverse(bytes);
    values[i] = kValue(std::bit_cast<Stored>(bytes));
  }
}

template <DType kDType>
void read_stretch_of_fp8(const MemoryRun& stretch) {
  read_stretch_of<uint8_t>(stretch);
  for (double& value : stretch.values) value = decode(kDType, static_cast<uint32_t>(value));
}

// In the order of Element.
constexpr std::array kStretchReaders{read_stretch_of<uint8_t, decoded_value<DType::boolean>>,
                                     read_stretch_of<int8_t>,
                                     read_stretch_of<int16_t>,
                                     read_stretch_of<int32_t>,
                                     read_stretch_of<int64_t>,
                                     read_stretch_of<uint8_t>,
                                     read_stretch_of<uint16_t>,
                                     read_stretch_of<uint32_t>,
                                     read_stretch_of<uint64_t>,
                                     read_stretch_of<uint16_t, decoded_value<DType::fp16>>,
                                     read_stretch_of<uint16_t, decoded_value<DType::bf16>>,
                                     read_stretch_of<float>,
                                     read_stretch_of<double>,
                                     read_stretch_of_fp8<DType::fp8_e4m3>,
                                     read_stretch_of_fp8<DType::fp8_e5m2>,
                                     read_stretch_of_fp8<DType::fp8_e8m0>};

}  // namespace

std::string_view name_of(Element element) {
  return kElementFormats[static_cast<size_t>(element)].name;
}

int bytes_of(Element element) { return kElementFormats[static_cast<size_t>(element)].bytes; }

bool is_floating(Element element) { return element >= Element::f16; }

std::optional<DType> dtype_of(Element element) {
  if (element == Element::boolean) return DType::boolean;
  if (element == Element::f16) return DType::fp16;
  if (element == Element::bf16) return DType::bf16;
  if (element == Element::f32) return DType::fp32;
  if (element == Element::fp8_e4m3) return DType::fp8_e4m3;
  if (element == Element::fp8_e5m2) return DType::fp8_e5m2;
  return std::nullopt;
}

void read_values(const Array& array, int64_t first, std::span<double> values) {
  if (first < 0 || first + std::ssize(values) > element_count(array.shape)) {
    throw std::out_of_range("read_values: past the end of the array");
  }
  // The last dimensions that are evenly spaced count as one row.
  size_t outer = array.shape.size();
  int64_t row_length = 1;
  int64_t stride = 1;
  for (; outer > 0; --outer) {
    if (row_length == 1) stride = array.strides[outer - 1];
    if (array.shape[outer - 1] != 1 && array.strides[outer - 1] != stride * row_length) break;
    row_length *= array.shape[outer - 1];
  }
  while (!values.empty()) {
    const int64_t column = first % row_length;
    int64_t position = column * stride;
    int64_t row = first / row_length;
    for (size_t dim = outer; dim-- > 0; row /= array.shape[dim]) {
      position += row % array.shape[dim] * array.strides[dim];
    }
    const int64_t count = std::min(row_length - column, std::ssize(values));
    kStretchReaders[static_cast<size_t>(array.element)](
        {&array.bytes[position * bytes_of(array.element)], stride, array.swapped,
         values.first(count)});
    values = values.subspan(count);
    first += count;
  }
}

}  // namespace kernfuzz
