#pragma once

#include "cli/commands/verify_arguments.hpp"

namespace kernfuzz {

/// Compares each target on each GPU that the patch needs, and publishes the reports. `begun` is the
/// outcome so far. Returns the exit code.
int run_comparisons(VerifyArguments a, Outcome begun);

}  // namespace kernfuzz
