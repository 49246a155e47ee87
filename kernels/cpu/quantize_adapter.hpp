// What the adapters of kernels with a quantised output share.
#pragma once

#include "kernels/cpu/adapter.hpp"
#include "kernels/cpu/quantize.hpp"

namespace kernfuzz::cpu {

/// The member of a declaration, for an op that computes no scales.
inline constexpr const char* kGivenScales =
    R"("quantize": [{"format": "fp8_e4m3", "scale": "given"},
    {"format": "fp8_e5m2", "scale": "given"}, {"format": "int8", "scale": "given"}])";

/// `y` is contiguous FP32, with the shape of `out`.
Quantize quantize_of(const Call& call, const Tensor& y);

}  // namespace kernfuzz::cpu
