// The parts of a patch that a comparison has not tested.
#pragma once

#include "fuzz/verify/revision_target.hpp"

namespace kernfuzz {

/// Call it after the run. It gives sentences such as "n.cu:6 changed, but was not compiled for
/// sm_80" and "n.cu:31-34 changed, but never ran"; and one for each changed file of the working
/// tree that a kernel at a revision has read during the run.
Names untested_changes(const NamedTarget& before, const NamedTarget& after);

}  // namespace kernfuzz
