// Tells whether a failure or a refusal that only the patched kernel shows is the patch's doing.
#pragma once

#include <functional>
#include <optional>

#include "verify/pair.hpp"

namespace kernfuzz {

struct Ruling {
  std::optional<Finding> regression;  ///< Shrunk, if the patch is to blame.
  /// If an old fault is to blame: a case on which both kernels fail in this way, where one was met.
  std::optional<Case> shared;
  bool repeats = true;  ///< False if it did not come again often enough to tell.
  int64_t cost = 0;
};

/// `both.is_new(symptom)` holds. The patch is not to blame if the old kernel fails so too when it
/// is run again, or about as often on the same case with other roundings, or as soon as an
/// unrelated fault of its own is out of the way.
Ruling rule_on_failure(const Pair& pair, const Case& c, const PairVerdict& both,
                       const Symptom& symptom, const std::function<bool()>& out_of_time);

/// `both.newly_refused()` holds. Empty if that does not repeat.
std::optional<Finding> rule_on_refusal(const Pair& pair, const Case& c, const PairVerdict& both,
                                       const std::function<bool()>& out_of_time);

}  // namespace kernfuzz
