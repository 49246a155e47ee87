#include "properties/declare/out_dtype.hpp"

#include <algorithm>

#include "core/cases/schema.hpp"

namespace kernfuzz {

DType written_dtype(const Declaration& declaration, const Case& c, const Output& output) {
  const DType usual = output_dtype(c, output);
  return output.name == "out" && is_float(usual) ? declaration.out_dtype.value_or(usual) : usual;
}

Expected in_written_dtypes(const Declaration& declaration, Expected expected) {
  const auto found = expected.outputs.find("out");
  if (!declaration.out_dtype || found == expected.outputs.end()) return expected;
  Reference& out = found->second;
  const DType old = out.dtype;
  if (old == *declaration.out_dtype || !is_float(old)) return expected;
  out.dtype = *declaration.out_dtype;
  const auto rounding = [](DType dtype, double value) {
    return unit_roundoff(dtype) * std::abs(value) + underflow(dtype);
  };
  for (size_t i = 0; i < out.value.size(); ++i) {
    if (!std::isfinite(out.value[i]) || std::isinf(out.bound[i])) continue;
    // bound = error + rounding(value + error). The last term covers this subtraction's own error.
    const double error =
        std::max(out.bound[i] - rounding(old, out.value[i]), 0.0) / (1 + unit_roundoff(old)) +
        0x1p-50 * out.bound[i];
    out.bound[i] = error + rounding(out.dtype, std::abs(out.value[i]) + error);
  }
  for (size_t i = 0; i < out.low.size(); ++i) {
    if (out.low[i] == out.high[i]) continue;  // an empty row
    out.low[i] -= kMargin * rounding(out.dtype, out.low[i]);
    out.high[i] += kMargin * rounding(out.dtype, out.high[i]);
  }
  for (SumRule& rule : out.sums) {
    for (int64_t j = 0; j < rule.count; ++j)
      rule.bound += rounding(out.dtype, out.value[rule.first + j * rule.step]);
  }
  return expected;
}

}  // namespace kernfuzz
