// Looks past a local minimum. A failure need not be monotonic in size: it may show at one length
// residue only, or, as with cancellation, at a smaller size only with other values.
#pragma once

#include "properties/shrink/shrink.hpp"

namespace kernfuzz {

/// As `shrink`, but it also tries every smaller size of each axis, with its own values and with
/// values near them; and it ends by making each value a short decimal.
Case shrink_further(const Domain& domain, Case c,
                    const std::function<bool(const Case&)>& still_fails,
                    const std::function<bool()>& stop);

}  // namespace kernfuzz
