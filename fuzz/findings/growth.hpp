// Measures how badly a fault shows, and tells whether it has grown since.
//
// The sample is the same on every run, whatever its seed, so a kernel that has not changed gets the
// same figures again. The comparison still allows for chance, as a race or another machine brings.
#pragma once

#include "fuzz/findings/triage.hpp"

namespace kernfuzz {

/// Ordinary cases that meet a finding's needs, with their failures that have its symptoms.
struct Sample {
  int64_t cases = 0;
  std::vector<FailingCase> failures;
};

/// Runs up to `most` cases, and fewer if they are costly and `most` is not given, or at `stop`.
Sample run_sample(const Tester& tester, const Finding& finding, std::optional<int64_t> most,
                  const std::function<bool()>& stop);

/// It runs some of the failing cases again, with plain values.
Behaviour behaviour_of(const Tester& tester, const Finding& finding, const Sample& sample,
                       const std::function<bool()>& stop);

/// Both of those. Empty if `stop` left no case at all.
std::optional<Behaviour> measure(const Tester& tester, const Finding& finding,
                                 const std::function<bool()>& stop);

struct Growth {
  std::string how;  ///< "it fails 201 of 256 sampled cases, and failed 12"
  FailingCase example;
};

/// Whether the sample fails clearly more often, more widely or by more than was recorded.
std::optional<Growth> growth_since(const Behaviour& recorded, const Sample& sample);
/// Whether the failure of the finding's own case is clearly larger than was recorded.
std::optional<Growth> growth_since(const Behaviour& recorded, const FailingCase& own);

/// If this failure, or one that follows from it, is far larger than the finding's were: a case for
/// it. A numerical fault has no greatest error, so unless the finding's errors are all alike, the
/// case must fail that badly with plain values too.
std::optional<FailingCase> beyond_behaviour(const Tester& tester, const Finding& finding,
                                            const Case& c, const Verdict& verdict,
                                            const Symptom& symptom);

/// Whether `count` of `total` is clearly a greater share than `old_count` of `old_total`.
bool is_clearly_more(int64_t count, int64_t total, int64_t old_count, int64_t old_total);

}  // namespace kernfuzz
