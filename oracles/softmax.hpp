#pragma once

#include <vector>
#include "core/cases/rows.hpp"
#include "oracles/oracle.hpp"

namespace kernfuzz {

/// The entries of `x` that are normalised together.
Rows softmax_rows(const Case& c);
/// `params.axis`, counted from the front.
size_t softmax_dim(const Case& c);
/// How many entries causal masking leaves at the start of a row. It masks the matrices in the last
/// two dimensions, as it does attention's scores.
int64_t causal_keys(const Case& c, int64_t row);
/// For each element of `x`, whether the masks and a bias of -inf leave it.
std::vector<bool> unmasked_logits(const Case& c);
/// For each element of `x`, whether it takes part in its softmax: it is not masked, and not -inf.
std::vector<bool> live_logits(const Case& c);

Expected softmax_oracle(const Case& c, const Precision& precision, const OracleRequest& request);

}  // namespace kernfuzz
