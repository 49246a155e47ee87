#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cases/check.hpp"

namespace kernfuzz {

/// How a failure shows: which check failed, on which output, and in device code where.
struct Symptom {
  Check check = Check::crash;
  std::string output;  ///< Or the memory that was harmed. A crash has none.
  /// If the call was lost in the rerun of a property: that property.
  std::optional<Check> during;

  // These three are empty unless a device placed the fault.
  std::string kind;    ///< As `Site::kind`.
  std::string kernel;  ///< Without its template arguments.
  std::string place;   ///< "norm.cu:31"

  /// What `examine` must be asked for to show it again.
  Checks properties() const { return {during.value_or(check)}; }

  /// Whether both are one symptom. This is an equivalence: it compares one key of each.
  ///
  /// - Weights that do not sum to one are a mismatch, seen where the bound is too wide to show it.
  /// - All that one line does wrong in one way is one symptom, whatever it hits.
  /// - A race is known by its kernel and variable. Its line is that of whichever access came
  ///   second, which depends on the case.
  bool operator==(const Symptom& other) const;
};

using Symptoms = std::vector<Symptom>;

/// The check that stands for this one where symptoms are compared.
Check family_of(Check check);

}  // namespace kernfuzz
