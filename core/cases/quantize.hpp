// What a `Quantize` means for the shapes and dtypes of an output, and its form in JSON.
#pragma once

#include <string>
#include "core/base/json_reader.hpp"
#include "core/cases/case.hpp"

namespace kernfuzz {

std::string_view name_of(QuantFormat format);
std::string_view name_of(ScaleRounding rounding);
/// "linear" or "128x4".
std::string_view layout_name(const Quantize& q);

/// Of {"format", "scale", "scale_layout", "scale_rounding", "least_scale"}. Throws InputError.
Quantize read_quantize(const Node& node);
/// As JSON, with only the keys that differ from the format's defaults.
std::string quantize_text(const Quantize& q);
/// For people: "nvfp4 with a scale for each 16, in 128x4 tiles".
std::string quantize_phrase(const Quantize& q);
/// Each format with each kind of scale that libraries give it, and that the op has.
std::vector<Quantize> common_quantizations(const Op* op);

DType code_dtype(const Quantize& q);
DType scale_dtype(const Quantize& q);

/// The output that holds the scales of a quantised one.
inline std::string scales_of(std::string_view output) { return std::string(output) + "_scale"; }

/// Whether the op has an output for them. If not, a quantised `out` has one scale, which is given.
bool computes_scales(const Op* op);

/// Where the scales of a matrix of codes lie.
struct ScaleGrid {
  ScaleGrid(const Quantize& q, int64_t rows, int64_t width);

  /// The flat index of a row's scale number `k`.
  int64_t at(int64_t row, int64_t k) const;

  int64_t block;    ///< Elements to a scale.
  int64_t per_row;  ///< Scales in use.
  bool swizzled;
  Shape shape;  ///< With the padding of whole tiles.
};

}  // namespace kernfuzz
