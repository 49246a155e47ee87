// The causes that experiments can tell apart. Each function tests one guess against the kernel, and
// gives a cause only if the kernel behaves as that guess predicts. None knows of any one kernel.
#pragma once

#include "fuzz/explain/explanation.hpp"
#include "fuzz/explain/lab.hpp"

namespace kernfuzz {

struct Cause {
  std::string id;  ///< docs/findings.md lists them.
  std::string text;
};

using MaybeCause = std::optional<Cause>;
using CauseTest = MaybeCause (*)(const Lab&);

struct Reading;

/// An op's own guesses. Each list has its place among the common ones, in `explain.cpp`.
struct Causes {
  std::vector<CauseTest> of_call;  ///< In how the kernel is called. These come first.
  std::vector<CauseTest> exact;    ///< Each predicts the failure, so it comes before a mere cure.
  std::vector<CauseTest> before_tail;  ///< Those that could pass for a mishandled last tile.
  std::vector<CauseTest> last;

  /// Other things that a kernel might take this case to mean.
  std::vector<Reading> (*readings)(const Declaration&, const Case&) = nullptr;
  /// A little larger than this shrunk case, so that readings differ on them.
  std::vector<Case> (*larger_cases)(const Case&) = nullptr;
  /// What the masks of the case are, and why any row is empty. The case before shrinking may be
  /// null.
  std::vector<Remark> (*mask_remarks)(const Case&, const Case* original) = nullptr;
};

// In how the kernel is called, and in what it does with memory.
MaybeCause broken_property(const Lab& lab);
MaybeCause narrow_index(const Lab& lab);
MaybeCause assumed_layout(const Lab& lab);
MaybeCause assumed_dtype(const Lab& lab);
MaybeCause skipped_output(const Lab& lab);
MaybeCause mishandled_tail(const Lab& lab);
MaybeCause uninitialised_memory(const Lab& lab);
MaybeCause endless_loop(const Lab& lab);

// In its arithmetic.
MaybeCause other_empty_lse(const Lab& lab);
MaybeCause nan_in_empty_row(const Lab& lab);
MaybeCause narrow_intermediate(const Lab& lab);
MaybeCause narrow_sum(const Lab& lab);
MaybeCause truncated_output(const Lab& lab);

/// The kernel computes something else, and does it right. `original` may be null.
MaybeCause other_reading(const Lab& lab, const Case* original);

/// Whether the kernel returned, with a wrong or non-finite element.
inline bool has_wrong_values(const Lab& lab) {
  return !lab.wrong().empty() && lab.symptom().check != Check::unwritten;
}
inline bool is_non_finite(const Lab& lab) { return lab.symptom().check == Check::non_finite; }

}  // namespace kernfuzz
