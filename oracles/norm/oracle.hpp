#pragma once

#include <optional>
#include "core/cases/op.hpp"
#include "core/cases/rows.hpp"
#include "oracles/oracle.hpp"

namespace kernfuzz {

/// Whether the norm subtracts the mean.
inline bool is_centred(const Op* op) { return op->name != "rms_norm"; }
inline bool is_grouped(const Op* op) { return op->name == "group_norm"; }

/// The elements of `x` that are normalised together: a row, or one group of one batch entry.
Rows norm_rows(const Case& c);

/// Of `mean` and `rstd`: [rows], or [N, groups].
Shape statistics_shape(const Case& c);

Expected norm_oracle(const Case& c, const Precision& precision, const OracleRequest& request);

/// Turns the summed errors of every output into bounds.
void store_norm_outputs(const Case& c, Expected& expected);

// The two that it picks from.
Expected plain_norm_oracle(const Case& c, const Precision& precision, const OracleRequest& request);
/// Empty for input that is not finite, or otherwise extreme in a way that it does not follow.
std::optional<Expected> tuned_norm_oracle(const Case& c, const Precision& precision);

}  // namespace kernfuzz
