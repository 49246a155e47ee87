// Runs one case on the kernel before a patch and after it.
#pragma once

#include "fuzz/target.hpp"
#include "fuzz/triage.hpp"

namespace kernfuzz {

/// One of the two kernels, in one thread's worker.
struct Side {
  const Target& target;
  Job& job;
  Seconds timeout;

  const Domain& domain() const { return target.domain; }
  Verdict run(const Case& c, const Checks& properties) const;
  void restart() const { job.worker(target.command).restart(); }
};

inline bool passes(const Verdict& verdict) {
  return verdict.failures.empty() && verdict.refusal.empty();
}

struct PairVerdict {
  Verdict before;
  Verdict after;
  /// Of the case itself, and not of a property's reruns. Empty where there were none.
  Results before_results;
  Results after_results;

  bool extreme() const { return !before.extreme.empty() || !after.extreme.empty(); }
  bool newly_refused() const { return !after.refusal.empty() && before.refusal.empty(); }
  /// Whether the patched kernel shows this symptom, and the old one does not.
  bool is_new(const Symptom& symptom) const {
    return after.find(symptom) != nullptr && before.find(symptom) == nullptr;
  }
};

/// The two sides have a worker each, even when they are one plugin, so that neither sees the
/// other's calls.
struct Pair {
  Side before;
  Side after;

  /// An output that only the old kernel gives makes the case one that the new kernel refuses.
  PairVerdict run(const Case& c, const Checks& properties = {}) const;
  /// As `run`, in freshly loaded plugins.
  PairVerdict run_afresh(const Case& c, const Checks& properties = {}) const;
  Pair with_timeout(Seconds timeout) const;
};

/// Whether two tensors hold the same bits.
bool same_bits(const Tensor& a, const Tensor& b);

/// "passes", "refuses it: ..." or the first failure's detail.
std::string verdict_phrase(const Verdict& verdict);

}  // namespace kernfuzz
