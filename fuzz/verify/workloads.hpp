// The cases that two kernels are timed on.
#pragma once

#include "fuzz/verify/speed.hpp"

namespace kernfuzz {

/// A few sizes of real models, moved to the nearest that both kernels take.
std::vector<Workload> usual_workloads(const Domain& before, const Domain& after);

/// `text` is the shape of the op's first input, as "512x4096" or "512x4096:bf16", which is timed
/// with and without the backward pass; or a case file. Throws InputError, also if a kernel does not
/// take it.
std::vector<Workload> given_workloads(const Domain& before, const Domain& after,
                                      const std::string& text);

}  // namespace kernfuzz
