// Cases near a given case, for guided fuzzing and for probing around a failure.
#pragma once

#include "properties/declare/domain.hpp"
#include "properties/generate/draw.hpp"

namespace kernfuzz {

/// How large a case is, where 1 is about the largest that the generators make.
double bulk_of(const Case& c);

/// A case one or a few steps away. The domain admits it, it is no bulkier than 1 or than `c`, and
/// it is seldom extreme. `c` is valid or malformed on purpose; if no step leads from it into the
/// domain, the result is a fresh case. Throws InputError if the declaration contradicts itself.
Case mutate(const Domain& domain, const Case& c, Draw& draw);

/// `c` with some of the sizes, values, tensors, parameters or call of `other`. It keeps the same
/// promises as `mutate`.
Case crossover(const Domain& domain, const Case& c, const Case& other, Draw& draw);

}  // namespace kernfuzz
