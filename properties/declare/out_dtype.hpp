// A target may write `out` in a dtype of its own, such as FP32 for 16-bit input.
#pragma once

#include "properties/declare/declaration.hpp"

namespace kernfuzz {

/// The dtype in which the target writes this output of the case.
DType written_dtype(const Declaration& declaration, const Case& c, const Output& output);

/// The oracle's answer, with the last rounding of `out` being that of the target's own dtype.
Expected in_written_dtypes(const Declaration& declaration, Expected expected);

}  // namespace kernfuzz
