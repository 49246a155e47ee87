// What tells one fault from another. Triage, merging, known lists, `verify` and the corpus commands
// all ask their questions here.
#pragma once

#include <optional>

#include "properties/check/checks.hpp"
#include "properties/shrink/needs.hpp"

namespace kernfuzz {

struct Signature {
  /// The main one first, and then those that an experiment tied to it. In a known list, the outputs
  /// of those others may be globs.
  Symptoms symptoms;
  Analysis analysis;
  bool flaky = false;  ///< Its case does not fail on every run.
  /// If not 0: it was told from a fault with its symptom by errors of at least this size.
  double least_error = 0;
};

/// Whether this is one of its symptoms.
bool lists(const Signature& signature, const Symptom& symptom);
/// Whether a failure could be this fault's, by what is plain without an experiment. No failure of
/// the forward pass is upstream of it.
bool may_explain(const Domain& domain, const Signature& signature, const Case& c,
                 const Failure& failure);

/// The needs of a fault that another case of it did without. The choice of the case to shrink
/// decides such needs: an exact dtype, a magnitude, or a size that is small or close.
using Waived = Needs;

/// Whether `special` is a case of the fault of `general`; empty if it is not. Both have been
/// shrunk.
///
/// It is, if it has one of the symptoms of `general` and all of its needs, whatever it needs
/// besides. It may also lack needs that chance decides, or show in a related way, such as in
/// another gradient; but then it must need nothing more that chance does not decide.
std::optional<Waived> as_case_of(const Domain& domain, const Signature& general,
                                 const Signature& special);

/// Whether the device has shown two findings to be one fault, by putting both at one place. Their
/// needs may then differ, since a launcher picks a kernel if this or that holds. Returns the needs
/// of `a` that `b` does without.
///
/// Needs are waived only if what is left still says enough and, except for a race, keeps each
/// distinctive need. Otherwise none is waived, even where the two are one fault.
std::optional<Waived> as_one_device_fault(const Domain& domain, const Signature& a,
                                          const Signature& b);

/// All its needs but for a pass, an exact dtype or a small size.
Needs notable_needs(const Domain& domain, const Signature& signature);
/// The ids of the needs that chance does not decide, in order. Two signatures that are each a case
/// of the other have the same ones.
Names firm_needs(const Domain& domain, const Signature& signature);
/// The ids of the needs that are neither a matter of degree nor commonplace, in order.
Names distinctive_needs(const Domain& domain, const Signature& signature);
/// Whether the case has all of its needs, but for a pass, an exact dtype or a small size.
bool meets_firm_needs(const Domain& domain, const Case& c, const Signature& signature);
/// Whether it needs something that two faults of one kernel would seldom share. They easily share a
/// dtype, a size, a pass and a weight.
bool is_distinctive(const Domain& domain, const Signature& signature);
/// Whether it needs more than a dtype, a pass or a few of something, as any number of faults do.
bool says_enough(const Domain& domain, const Signature& signature);
/// Whether it is a matter of degree, such as an offset row.
bool is_of_degree(const Domain& domain, const Need& need);
/// Whether removing this cures its case, as a need or as the means to one; null if not.
const Need* find_cure(const Signature& signature, const Need& need);

}  // namespace kernfuzz
