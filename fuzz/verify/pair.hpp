// Runs one case on the kernel before a patch and after it, and tells what the patch changed.
#pragma once

#include "fuzz/campaign/tester.hpp"

namespace kernfuzz {

/// One of the two kernels, in one thread's worker.
struct Side {
  const Target& target;
  Job& job;

  const Domain& domain() const { return target.domain; }
  void restart() const { job.worker(target.command).restart(); }
};

inline bool passes(const Verdict& verdict) {
  return verdict.failures.empty() && verdict.refusal.empty();
}

/// An error counts as larger from this ratio on, and so does the number of wrong elements.
inline constexpr double kLargerRatio = 1.5;

/// Whether a failure is more than `ratio` times another with its symptom, in error or in extent.
bool is_larger(const Failure& failure, const Failure& other, double ratio);

/// How the patched kernel compares with the old one, in one symptom of one case.
enum class Change : uint8_t { absent, better, alike, worse };

struct PairVerdict {
  Verdict before;
  Verdict after;
  /// Of the case itself, and not of a property's reruns. Empty where there were none.
  Results before_results;
  Results after_results;

  bool extreme() const { return !before.extreme.empty() || !after.extreme.empty(); }
  Change change_in(const Symptom& symptom, double ratio) const;
  /// `worse` if the patched kernel has wrong numbers where the old one had NaN, which hides a fault
  /// from its user; and `better` for the reverse.
  Change swap_for_nan(const Symptom& symptom) const;
  /// The patched kernel's verdict, with the effect of the patch on each failure; and with a failure
  /// for a new refusal, and one for each that the patch removed.
  Verdict combined() const;
};

/// The failure with this symptom in either kernel's verdict. A patch moves lines, so places differ.
const Failure* counterpart(const Verdict& verdict, const Symptom& symptom);

/// The two sides have a worker each, even when they are one plugin, so that neither sees the
/// other's calls.
struct Pair {
  Side before;
  Side after;
  Seconds timeout;

  /// An output that only the old kernel gives makes the case one that the new kernel refuses.
  PairVerdict run(const Case& c, const Checks& properties = {},
                  const std::function<bool()>& stop = {}) const;
  void restart() const;
  /// Its verdicts are the combined ones.
  Tester tester() const;
};

/// Whether two tensors hold the same bits.
bool same_bits(const Tensor& a, const Tensor& b);

/// "passes", "refuses it: ..." or the first failure's detail.
std::string verdict_phrase(const Verdict& verdict);

}  // namespace kernfuzz
