#pragma once

#include "oracles/oracle.hpp"

namespace kernfuzz {

Expected attention_oracle(const Case& c, const Precision& precision, const OracleRequest& request);

}  // namespace kernfuzz
