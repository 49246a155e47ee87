#include "core/readers/contents.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace kernfuzz {

Held hold(std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return {owner, *owner};
}

void Contents::add(Listed tensor) {
  if (tensors.size() == kMaxArraysInFile) {
    throw InputError(fmt::format("it holds over {} tensors", kMaxArraysInFile));
  }
  tensors.push_back(std::move(tensor));
}

void Contents::add_scalar(Scalar scalar) {
  if (scalars.size() == kMaxArraysInFile) return;
  scalars.push_back(std::move(scalar));
  if (scalars.size() == kMaxArraysInFile)
    notes.push_back(fmt::format("only its first {} scalars were read", kMaxArraysInFile));
}

void expect_sane_shape(const Shape& shape) {
  if (shape.size() > kMaxArrayRank) {
    throw InputError(fmt::format("it has over {} dimensions", kMaxArrayRank));
  }
  double count = 1;
  for (const int64_t length : shape) {
    if (length < 0) throw InputError(fmt::format("its shape {} has a negative length", shape));
    count *= static_cast<double>(std::max<int64_t>(length, 1));
    if (count > kMaxArrayElements) {
      throw InputError(fmt::format("its shape {} is past the limit of 2^36 elements", shape));
    }
  }
}

Array view_of(const Held& storage, Element element, Shape shape, Shape strides, int64_t offset) {
  expect_sane_shape(shape);
  if (strides.size() != shape.size() || offset < 0 ||
      std::ranges::any_of(strides, [](int64_t stride) { return stride < 0; })) {
    throw InputError(fmt::format("its strides and offset do not fit its shape {}", shape));
  }
  Array array{.shape = std::move(shape), .element = element, .owner = storage.owner};
  array.strides = contiguous_strides(array.shape);
  if (element_count(array.shape) == 0) return array;

  // In doubles, which cannot overflow and are exact for any size that a file can have.
  double end = static_cast<double>(offset) + 1;
  for (size_t dim = 0; dim < strides.size(); ++dim) {
    if (array.shape[dim] == 1) continue;
    array.strides[dim] = strides[dim];
    end += static_cast<double>(array.shape[dim] - 1) * static_cast<double>(strides[dim]);
  }
  if (end * bytes_of(element) > static_cast<double>(storage.bytes.size())) {
    throw InputError(fmt::format("it is cut short: shape {} needs {} bytes, and there are {}",
                                 array.shape, end * bytes_of(element), storage.bytes.size()));
  }
  array.bytes = storage.bytes.substr(offset * bytes_of(element));
  return array;
}

std::optional<Element> element_named(std::string_view name) {
  static constexpr std::array<std::string_view, 16> kNames{
      "bool",    "int8",          "int16",       "int32",         "int64",    "uint8",
      "uint16",  "uint32",        "uint64",      "float16",       "bfloat16", "float32",
      "float64", "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu"};
  const auto* const found = std::ranges::find(kNames, name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<Element>(found - kNames.begin());
}

std::string excerpt(std::string_view text) {
  constexpr size_t kMaxExcerpt = 80;
  size_t size = std::min(text.size(), kMaxExcerpt);
  // Not in the middle of a UTF-8 sequence.
  while (size > 0 && size < text.size() && (static_cast<uint8_t>(text[size]) >> 6U) == 2) --size;
  std::string shown(text.substr(0, size));
  std::ranges::replace_if(shown, [](uint8_t byte) { return byte < ' ' || byte == 0x7f; }, '?');
  return size < text.size() ? shown + "..." : shown;
}

std::string dotted(std::string_view outer, std::string_view inner) {
  return fmt::format("{}{}{}", outer, outer.empty() || inner.empty() ? "" : ".", inner);
}

uint64_t little_endian(std::string_view bytes) {
  uint64_t value = 0;
  if (!bytes.empty()) std::memcpy(&value, bytes.data(), std::min(bytes.size(), sizeof(value)));
  return value;
}

}  // namespace kernfuzz
