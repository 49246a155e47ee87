#pragma once

#include <functional>
#include <vector>

#include "fuzz/campaign/tally.hpp"
#include "fuzz/findings/known_list.hpp"

namespace kernfuzz {

struct Replay {
  std::vector<TargetReport> reports;  ///< One finding for each file that fails on a target.
  int64_t other_ops = 0;              ///< Files of an op that no target has.
  std::string error;                  ///< Why it could not go on, if it could not.
};

/// Runs each file on each target of its op. Every file is read first, so that a malformed one
/// throws InputError before any time is spent. A finding is known if the list accounts for every
/// way in which its file fails.
Replay replay(Job& job, const std::vector<Target>& targets, const std::vector<Path>& files,
              Seconds timeout, const std::function<bool()>& stop, const KnownList& known = {});

}  // namespace kernfuzz
