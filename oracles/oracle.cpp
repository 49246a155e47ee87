#include "oracles/oracle.hpp"
#include "core/cases/op.hpp"

namespace kernfuzz {

Expected run_oracle(const Case& c, const Precision& precision, const OracleRequest& request) {
  Expected expected = c.op->oracle(c, precision, request);
  for (const Output& output : c.op->outputs) {
    if (output.is_lse) expected.outputs.find(output.name)->second.is_lse = true;
  }
  return expected;
}

Expected run_oracle(const Case& c, const Precision& precision, const Tensor* kernel_out) {
  return run_oracle(c, precision, OracleRequest{kernel_out});
}

}  // namespace kernfuzz
