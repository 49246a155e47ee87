#pragma once

#include <vector>
#include "core/cases/rows.hpp"
#include "oracles/oracle.hpp"

namespace kernfuzz {

/// The entries of `x` that are normalised together.
Rows softmax_rows(const Case& c);
/// `params.axis`, counted from the front.
size_t softmax_dim(const Case& c);
/// For each element of `x`, whether the mask and a bias of -inf leave it.
std::vector<bool> unmasked_logits(const Case& c);
/// For each element of `x`, whether it takes part in its softmax: it is not masked, and not -inf.
std::vector<bool> live_logits(const Case& c);

Expected softmax_oracle(const Case& c, const Precision& precision, const OracleRequest& request);

}  // namespace kernfuzz
