#pragma once

#include "oracles/oracle.hpp"

namespace kernfuzz {

/// Narrows the bounds of `out`, `grad_x` and `grad_residual` on each ill-conditioned row, given the
/// kernel's results there. `out` is not yet quantised. Gates, activations and rotations are not
/// followed, and keep their bounds.
void narrow_by_shared_statistics(const Case& c, const Precision& precision,
                                 const OracleRequest& request, Expected& expected);

}  // namespace kernfuzz
