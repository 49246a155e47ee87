// Experiments on one failure of one kernel.
#pragma once

#include "core/cases/axes.hpp"
#include "properties/check/examine.hpp"
#include "properties/check/variants.hpp"
#include "properties/generator.hpp"

namespace kernfuzz {

/// One plain call, judged.
struct Trial {
  Case called;
  Reply reply;
  Verdict verdict;

  /// Null if the call gave no such output.
  const Tensor* output(std::string_view name) const;
};

/// An experiment that is refused, extreme or past the budget neither fails nor passes, so it never
/// counts as evidence.
class Lab {
 public:
  /// `may_run` is asked before each experiment. All but it must outlive the lab.
  Lab(const Domain& domain, const Subject& subject, const Case& c, const Symptom& symptom,
      std::function<bool(const Case&)> may_run);

  const Domain& domain() const { return *domain_; }
  const Declaration& declared() const { return domain_->declaration(); }
  const Case& smallest() const { return *case_; }
  const Symptom& symptom() const { return *symptom_; }
  /// The plain call of the failing case; null if there was none.
  const Trial* trial() const { return trial_ ? &*trial_ : nullptr; }
  /// The elements of the symptom's output that are wrong in it.
  const Indices& wrong() const { return wrong_; }

  bool holds(std::string_view condition) const;
  std::optional<Trial> observe(const Case& c, MemorySetup setup = {}) const;
  /// In the same output, though perhaps in another way.
  bool fails(const Case& c) const;
  bool passes(const Case& c) const;
  /// Whether it would pass if the target declared this.
  bool passes_if(const std::function<void(Declaration&)>& redeclare) const;
  /// What would become of a case if the target's domain were this. Empty if it was not run.
  std::optional<Verdict> verdict_in(const Domain& domain, const Case& c,
                                    const Checks& properties) const;
  /// Whether the case passes once changed, and so do those with other values that failed as well.
  bool cured_by(const Change& change) const;
  bool cured_without(std::string_view condition) const;

  /// Of a few copies of the case with plain random values: how many were judged, and how many
  /// had the lab's symptom.
  std::pair<int64_t, int64_t> plain_value_runs() const { return {plain_runs_, plain_failures_}; }

 private:
  /// Whether it fails in the symptom's output. Empty if the verdict says nothing either way.
  std::optional<bool> outcome(const std::optional<Verdict>& verdict) const;
  std::optional<Verdict> run(const Case& c) const;

  const Domain* domain_;
  const Subject* subject_;
  const Case* case_;
  const Symptom* symptom_;
  std::function<bool(const Case&)> may_run_;
  std::optional<Trial> trial_;
  Indices wrong_;
  int64_t plain_runs_ = 0;
  int64_t plain_failures_ = 0;
  std::vector<Case> failing_variants_;
};

/// A copy that has been changed.
Case changed(Case c, const Change& change);

}  // namespace kernfuzz
