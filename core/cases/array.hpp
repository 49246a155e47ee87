// A tensor as someone saved it, of any element type. Its values stay in the file's own encoding
// until they are asked for, so that a mask of a billion entries costs no more than its file.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "core/cases/tensor.hpp"

namespace kernfuzz {

enum class Element : uint8_t {
  boolean,
  i8,
  i16,
  i32,
  i64,
  u8,
  u16,
  u32,
  u64,
  f16,
  bf16,
  f32,
  f64,
  fp8_e4m3,
  fp8_e5m2,
  fp8_e8m0
};

struct Array {
  std::string name;  ///< Within its file; empty if the file is one bare tensor.
  Shape shape;       ///< Empty for a scalar.
  Element element = Element::f32;
  /// The file names the element type. Otherwise it was inferred from text.
  bool typed = true;

  std::shared_ptr<const void> owner;  ///< Keeps `bytes` alive.
  std::string_view bytes;             ///< From the first element on. Every element lies within it.
  Shape strides;                      ///< In elements, one for each dimension, and none negative.
  bool swapped = false;               ///< The bytes of each element are in big-endian order.
};

/// A number, a flag or a word that a file holds beside its tensors.
struct Scalar {
  std::string name;
  std::string text;  ///< "1e-06", "true" or "top_left"
};

/// "bool", "int64", "bf16" and so on.
std::string_view name_of(Element element);
int bytes_of(Element element);
bool is_floating(Element element);
/// The dtype of a tensor that holds these elements exactly, if there is one.
std::optional<DType> dtype_of(Element element);

/// Decodes `values.size()` elements, in row-major order from flat index `first`. True reads as 1.
void read_values(const Array& array, int64_t first, std::span<double> values);

}  // namespace kernfuzz
