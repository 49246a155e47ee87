// Which GPU a target that declares `architectures` runs on.
#pragma once

#include "core/runner/worker.hpp"

namespace kernfuzz {

/// Those of a target that has been placed on a GPU or the emulator, the best first; empty if it
/// runs on any. Throws InputError.
Names declared_architectures(const TargetEntry& entry);

/// The GPU to emulate for a target that was placed without `--arch`, if not the one that it has.
std::optional<std::string> better_architecture(const TargetEntry& entry);

/// Why it cannot run where it has been placed; empty if it can.
std::string architecture_obstacle(const TargetEntry& entry);

}  // namespace kernfuzz
