#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/cases/case_file.hpp"
#include "fuzz/campaign/target.hpp"
#include "fuzz/campaign/worst_failures.hpp"
#include "fuzz/findings/finding.hpp"

namespace kernfuzz {

/// The parts of a declaration that a run must not leave out: each dtype, as "bf16", and "the
/// backward pass".
Names parts_declared(const Declaration& declaration);
/// Those that a case tests.
Names parts_of(const Domain& domain, const Case& c);

/// What a tally needs to know of a case.
struct CaseTraits {
  Names parts;
  bool taken = true;  ///< By the target's declaration.
  /// It was saved for a check that was made, and that ill-conditioning does not weaken.
  bool answers_its_finding = false;
  bool avoids_refusals = false;  ///< It was drawn without what the target always refuses.
  /// A hash of its tensors' shapes, if the target compiles kernels as it goes.
  std::optional<uint64_t> shape;
};

CaseTraits traits_of(const Target& target, const Case& c, const Verdict& verdict);
/// For a saved case, which was run with these `properties`.
CaseTraits traits_of(const Target& target, const CaseFile& file, const Verdict& verdict,
                     const Checks& properties);

/// What became of the cases that one target was given.
struct Tally {
  struct Part {
    int64_t tried = 0;
    int64_t judged = 0;
    int64_t refused = 0;
  };

  int64_t judged = 0;
  int64_t refused = 0;
  int64_t ill_conditioned = 0;  ///< They passed, but so would a wrong result.

  int64_t not_taken = 0;   ///< Among the refused: saved cases that the declaration rules out.
  int64_t over_limit = 0;  ///< Among the refused: cases too large for a ulimit.
  Part avoiding;           ///< The cases that were drawn without what the target always refuses.
  int64_t failed = 0;      ///< Among the judged.
  int64_t unexamined = 0;  ///< Failures that there was no time left to assign to a finding.
  int64_t elements = 0;
  int64_t ill_conditioned_elements = 0;
  int64_t sampled = 0;             ///< Cases too large to judge whole.
  int64_t sampled_elements = 0;    ///< Theirs that were judged exactly; they are among `elements`.
  int64_t skipped_elements = 0;    ///< Theirs that had only the cheap checks.
  double worst_passing_share = 0;  ///< The greatest error over bound in a case that passed.
  std::map<std::string, int64_t> refusals;  ///< By reason.
  int64_t substituted = 0;            ///< Cases with a call that was left out as a host substitute.
  std::string substitute;             ///< The reason for the first of those.
  std::map<std::string, Part> parts;  ///< Without the cases of `not_taken` and `over_limit`.
  /// If asked for: the judged cases of each kind of input, by its id. Absent means none.
  std::optional<std::map<std::string, int64_t>> reached;

  std::set<uint64_t> shapes;  ///< See `CaseTraits::shape`. Refused cases do not count.

  int64_t cases() const { return judged + refused + ill_conditioned; }
  /// `kinds` are those of the case, and count only if `reached` is there.
  void add(const Verdict& verdict, const Names& kinds = {}, const CaseTraits& traits = {});
};

/// An entry of a known list whose case no longer fails in its way.
struct FixedFinding {
  Symptom symptom;
  std::string reason;
  Path path;  ///< Of its case.
};

/// A kernel takes another path `from` this size of an axis than at the allowed size `below` it.
struct Threshold {
  std::string axis;
  int64_t below;
  int64_t from;

  auto operator<=>(const Threshold&) const = default;
};

/// The outcome of a command for one target.
struct TargetReport {
  const Target* target = nullptr;
  Tally tally;
  std::vector<Finding> findings;
  std::vector<FixedFinding> fixed;
  WorstFailures worst_failures;  ///< Without those that a known list accounts for.
  std::set<Threshold> thresholds;
  Names avoided;  ///< Phrases for what it has always refused, and most cases now do without.
  /// Each is a whole sentence, which names the target, and makes the run incomplete.
  Names untested;
  Names notes;  ///< Likewise, but with no effect on the exit code.

  /// Whether there is one that no known list has.
  bool has_new_finding() const;
};

}  // namespace kernfuzz
