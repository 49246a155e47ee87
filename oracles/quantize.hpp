// The last step of a kernel whose `out` is quantised. For each block of the exact result y:
//   scale = round(max(min(amax, amax_limit) global_scale / greatest code, least_scale))
//   code = round(y global_scale / scale), saturating;  or, with a given scale, round(y /
//   given_scale)
#pragma once

#include "oracles/oracle.hpp"

namespace kernfuzz {

inline bool is_quantized(const Case& c) { return c.params.quantize.format != QuantFormat::none; }

/// Replaces `out`, which holds y with its bounds, by the codes, and adds `out_scale`. A scale is
/// right if some amax within those bounds gives it. A code is judged given the kernel's own scale,
/// or with `kernel_outputs` null, given any right one.
void quantize_output(const Case& c, const Precision& precision, const Tensors* kernel_outputs,
                     Expected& expected);

/// Where one row of y lay, by a kernel's codes and scales. The error is infinite where they do not
/// tell, as for a code that has saturated.
void read_codes(const Case& c, const Tensors& kernel_outputs, int64_t row, std::vector<double>& y,
                std::vector<double>& e_y);

}  // namespace kernfuzz
