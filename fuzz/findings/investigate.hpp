// Turns a failure into a finding: shrinks it, and learns what it needs.
#pragma once

#include <functional>
#include <optional>

#include "fuzz/findings/triage.hpp"

namespace kernfuzz {

struct Investigation {
  Finding finding;
  int64_t cost = 0;
};

/// For when one failure is all that there is to do: it gets a larger budget and `shrink_further`,
/// and two masks that cause it only together stay two.
struct Thorough {
  std::function<void(const Case&)> on_progress = [](const Case&) {};
};

/// A failure that does not always repeat is run several times in each experiment, and one that
/// never does is a finding as it stands.
Investigation investigate(const Tester& tester, const FailingCase& failing,
                          const std::function<bool()>& out_of_time,
                          const std::optional<Thorough>& thorough = std::nullopt);

}  // namespace kernfuzz
