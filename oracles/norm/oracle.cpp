#include "oracles/norm/oracle.hpp"

namespace kernfuzz {

Rows norm_rows(const Case& c) {
  const std::span<const int64_t> shape = c.at("x").shape;
  return {shape[0] * c.params.groups, element_count(shape.subspan(1)) / c.params.groups, 1};
}

Expected norm_oracle(const Case& c, const Precision& precision, const OracleRequest& request) {
  std::optional<Expected> tuned =
      request.method == Method::fastest ? tuned_norm_oracle(c, precision) : std::nullopt;
  return tuned ? std::move(*tuned) : plain_norm_oracle(c, precision);
}

}  // namespace kernfuzz
