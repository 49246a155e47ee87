// Tells, by experiment, whether the findings so far account for a failure.
#pragma once

#include <span>
#include <vector>

#include "fuzz/campaign/tester.hpp"
#include "fuzz/findings/finding.hpp"

namespace kernfuzz {

/// A failure, with the case that it was seen on.
struct FailingCase {
  Case c;
  Verdict verdict;
  Failure failure;
  /// If not 0: a finding would account for it, but for an error of at least this size.
  double least_error = 0;
};

/// A failing case without one need of a finding, and what became of it.
struct Removal {
  Need need;
  Case changed;
  Verdict verdict;
};

struct Triage {
  std::vector<size_t> joined;            ///< Indices of findings.
  std::vector<FailingCase> unexplained;  ///< Failures that none accounts for: one for each symptom.
};

/// A failure joins a finding if the case meets its needs, passes when any one of them is removed,
/// and is not far worse than the finding's failures were. What fails after a removal has another
/// cause, and is followed up in turn. A flaky finding takes only failures that do not always
/// repeat.
Triage triage(const Tester& tester, std::span<const Finding> findings, const Case& c,
              const Verdict& verdict, std::span<const Removal> tried = {});
/// For the case's one failure alone.
Triage triage(const Tester& tester, std::span<const Finding> findings, const FailingCase& failing);

/// Those that `triage` is likely to start with, with no verdict yet. They can be run at once.
std::vector<Removal> first_removals(const Domain& domain, std::span<const Finding> findings,
                                    const Case& c, const Verdict& verdict);

/// Those of the symptoms that go away when any one of the needs is removed.
Symptoms cured_symptoms(const Tester& tester, const Signature& signature, const Case& c,
                        Symptoms symptoms);

}  // namespace kernfuzz
