// Records anew how the fault of a known entry behaves.
#pragma once

#include "fuzz/findings/known.hpp"

namespace kernfuzz {

struct Remeasured {
  EntryState state;
  std::optional<Behaviour> behaviour;  ///< Empty if the entry is fixed, or could not be tested.
  /// Those of its other symptoms that it keeps: all that fail a check which is tied to its own.
  Symptoms also;
  std::string growth;  ///< How it has grown since it was last measured, if it has.
};

Remeasured remeasure(const KnownEntry& entry, const Tester& tester);

/// One record for an entry that names two targets: the worse of each figure.
Behaviour worse_of(Behaviour a, const Behaviour& b);

/// Gives each finding that is not known its `behaviour`, for as many as there is time for.
void measure_findings(Job& job, TargetReport& report, Seconds timeout,
                      const std::function<bool()>& stop);

}  // namespace kernfuzz
