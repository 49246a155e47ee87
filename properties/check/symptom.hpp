#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/cases/check.hpp"

namespace kernfuzz {

/// What a patch did to a failure, where two kernels are compared.
enum class Effect : uint8_t {
  none,     ///< There is only one kernel.
  added,    ///< Only the patched kernel has it, or has it clearly worse.
  shared,   ///< Both have it.
  moved,    ///< The old kernel has it on such cases too, though not on this run of this one.
  removed,  ///< Only the old kernel has it.
};

/// How a failure shows: which check failed, on which output, and in device code where.
struct Symptom {
  Check check = Check::crash;
  std::string output;  ///< Or the memory that was harmed. A crash has none.
  /// If a hang, a crash or harm to memory came in the rerun of a property: that property.
  std::optional<Check> during;

  // These three are empty unless a device placed the fault.
  std::string kind;    ///< As `Site::kind`.
  std::string kernel;  ///< Without its template arguments.
  std::string place;   ///< The kernel's own line, not a helper's: "norm.cu:31"

  Effect effect = Effect::none;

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

inline bool is_gradient(const Symptom& symptom) { return symptom.output.starts_with("grad_"); }
/// The same, as a wrong number.
inline Symptom as_mismatch(Symptom symptom) {
  symptom.check = Check::mismatch;
  return symptom;
}
/// Whether a wrong forward result explains the other symptom, if one call shows both: a NaN spreads
/// as NaN, and a wrong number as wrong numbers.
bool leads_to(const Symptom& forward, const Symptom& other);

/// The check that stands for this one where symptoms are compared.
Check family_of(Check check);

}  // namespace kernfuzz
