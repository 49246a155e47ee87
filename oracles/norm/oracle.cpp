#include "oracles/norm/oracle.hpp"
#include "oracles/norm/shared_statistics.hpp"
#include "oracles/norm/stages.hpp"
#include "oracles/quantize.hpp"
#include "oracles/rounding.hpp"

namespace kernfuzz {

Rows norm_rows(const Case& c) {
  const std::span<const int64_t> shape = c.at("x").shape;
  return {shape[0] * c.params.groups, element_count(shape.subspan(1)) / c.params.groups, 1};
}

Shape statistics_shape(const Case& c) {
  const int64_t first = c.at("x").shape[0];
  return is_grouped(c.op) ? Shape{first, c.params.groups} : Shape{first};
}

void store_norm_outputs(const Case& c, Expected& expected) {
  for (auto& [name, output] : expected.outputs) {
    if (name == kKeptOutput) continue;
    const int64_t terms =
        std::ssize(c.at("x").values) / std::max<int64_t>(std::ssize(output.value), 1);
    // What is quantised need not have been rounded to the case's dtype.
    if (name == "out" && is_quantized(c)) output.dtype = DType::fp32;
    // Few targets write the other outputs, and where one does not fit, the input is extreme
    // already.
    if (name == "out" || name.starts_with("grad_")) {
      store_or_extreme(expected, &output, terms);
    } else {
      store(output, terms);
    }
  }
}

Expected norm_oracle(const Case& c, const Precision& precision, const OracleRequest& request) {
  std::optional<Expected> tuned = request.method == Method::fastest && !has_stages(c)
                                      ? tuned_norm_oracle(c, precision)
                                      : std::nullopt;
  Expected expected = tuned ? std::move(*tuned) : plain_norm_oracle(c, precision, request);
  narrow_by_shared_statistics(c, precision, request, expected);
  if (is_quantized(c)) quantize_output(c, precision, request.kernel_outputs, expected);
  if (!precision.exact_residual_sum || !(c.has("residual") || has_dropout(c)) || !c.has("grad_out"))
    return expected;
  // Even a kernel that normalises the exact sum has only the stored one for its backward pass.
  Precision rounded = precision;
  rounded.exact_residual_sum = false;
  Expected looser = norm_oracle(c, rounded, request);
  for (auto& [name, output] : looser.outputs) {
    if (!name.starts_with("grad_")) output = std::move(expected.outputs.at(name));
  }
  return looser;
}

}  // namespace kernfuzz
