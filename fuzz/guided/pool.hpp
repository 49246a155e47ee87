// The inputs that the guided engine keeps from run to run. They are no regression tests: none has
// failed, and losing them costs only time.
#pragma once

#include <vector>

#include "fuzz/campaign/target.hpp"

namespace kernfuzz {

/// The folder of one target's inputs. An empty `pool` stands for the one in the cache.
Path pool_folder(const Path& pool, const Target& target);

/// The files there that libFuzzer wrote, smallest first.
std::vector<Path> inputs_in(const Path& folder);

/// Runs them, and lists those that have no feature that the smaller ones lack. One that fails by
/// now is not listed, so that the next run finds it.
std::vector<Path> redundant_inputs(Job& job, const Target& target, const Path& folder,
                                   Seconds timeout);

}  // namespace kernfuzz
