// The layout in memory that a saved array had, for the tensor that is made of it.
#pragma once

#include "core/cases/array.hpp"

namespace kernfuzz {

/// `tensor` holds `saved`, or a part of it with as many dimensions. It gets the same order of
/// dimensions in memory, the same gaps after each, and the same broadcasting. Leaving out a part
/// makes no new gap. An array whose elements overlap gives a contiguous tensor.
void lay_out_like(const Array& saved, Tensor& tensor);

/// Likewise for a matrix whose rows are those of all the leading dimensions of `saved`.
void lay_out_rows_like(const Array& saved, Tensor& rows);

}  // namespace kernfuzz
