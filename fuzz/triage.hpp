// Tells, by experiment, whether known findings account for a failure.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "fuzz/finding.hpp"

namespace kernfuzz {

/// Runs a case on the target, with these properties.
using Runner = std::function<Verdict(const Case&, const Checks&)>;

/// A failure that no finding accounts for.
struct Lead {
  Case c;
  Verdict verdict;
  Failure failure;
};

/// A failing case without one need of a finding, and what became of it.
struct Removal {
  Need need;
  Case changed;
  Verdict verdict;
};

struct Triage {
  std::vector<size_t> joined;  ///< Indices of findings.
  std::optional<Lead> lead;
};

/// A symptom joins a finding if the case meets its needs, and passes when any one of them is
/// removed. What still fails then has another cause, and is followed up in turn.
Triage triage(const Domain& domain, const std::vector<Finding>& findings, const Case& c,
              const Verdict& verdict, const Runner& run, std::span<const Removal> tried = {});

/// Those that `triage` is likely to start with, with no verdict yet. They can be run at once.
std::vector<Removal> first_removals(const Domain& domain, const std::vector<Finding>& findings,
                                    const Case& c, const Verdict& verdict);

}  // namespace kernfuzz
