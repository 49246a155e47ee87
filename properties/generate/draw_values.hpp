// Values for generated tensors.
#pragma once

#include "properties/generate/draw.hpp"
#include "properties/generator.hpp"

namespace kernfuzz {

/// Bell-shaped values times `scale`.
Tensor draw_normal(Recipe& recipe, DType dtype, const Shape& shape, double scale = 1);

/// Plain bell-shaped values, or with chance `hard` rows that are offset, constant, within ulps of
/// constant, sparse, rising or have outliers, at a magnitude in `range`. Rows may differ in kind.
Tensor draw_rows(Recipe& recipe, DType dtype, const Shape& shape, const Rows& rows, Exponents range,
                 double hard);
/// As above, for rows along the last dimension.
Tensor draw_tensor(Recipe& recipe, DType dtype, const Shape& shape, Exponents range, double hard);

/// A number that models use in place of -inf.
float draw_mask_value(Recipe& recipe, DType dtype);

/// `matrices` boolean matrices of `rows` x `columns`, one after another: padding, causal and banded
/// masks, packed documents, masked tiles and holes. Rows may be left with no column.
std::vector<float> draw_mask(Recipe& recipe, int64_t matrices, int64_t rows, int64_t columns);

}  // namespace kernfuzz
