// Tells whether a failure that only the patched kernel shows on one run is the patch's doing.
#pragma once

#include <functional>
#include <optional>

#include "fuzz/findings/triage.hpp"
#include "fuzz/verify/pair.hpp"

namespace kernfuzz {

/// How the two kernels compare in one symptom, over some runs.
struct Votes {
  int64_t runs = 0;
  int64_t better = 0;
  int64_t alike = 0;
  int64_t worse = 0;

  void add(Change change);
  /// Reordering a sum moves a numerical fault's failures about, to and fro, and their number a
  /// little. Only a one-sided and large change is a regression.
  bool clearly_worse() const;
};

enum class Culprit : uint8_t {
  patch,
  old_fault,
  unclear,  ///< Too few cases near it fail on either kernel. The rest of the run may tell.
};

struct Blame {
  Culprit culprit = Culprit::patch;
  /// If an old fault is to blame: a case on which both kernels fail in this way, where one was met.
  std::optional<Case> shared;
  /// A crash or a NaN of the patched kernel alone that an experiment met by the way.
  std::optional<FailingCase> other;
};

/// The patch is to blame for `failure` unless an experiment shows that the old kernel fails so too:
/// when it is run again; about as often, on the same case with other roundings; or as soon as an
/// unrelated fault of its own is out of the way.
Blame blame_for(const Pair& pair, const Case& c, const PairVerdict& both, const Failure& failure,
                const std::function<bool()>& stop);

/// For a failure that seldom repeats: whether the old kernel has it too, and not clearly less
/// often, in up to this many more runs.
bool is_flaky_in_both(const Pair& pair, const Case& c, const Failure& failure, int64_t runs,
                      const std::function<bool()>& stop);

}  // namespace kernfuzz
