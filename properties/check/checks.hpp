// Judges a kernel's results against the oracle's.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/cases/outputs.hpp"
#include "properties/check/output_rule.hpp"
#include "properties/check/symptom.hpp"
#include "properties/declare/declaration.hpp"

namespace kernfuzz {

/// The worst element of one output.
struct Failure {
  Symptom symptom;
  std::string detail;  ///< "grad_q[0,0,0,0] is NaN; it should be 0"
  /// The error over the greatest that passes. Infinite where there is no such measure.
  double excess = INFINITY;
  /// For `validates`: the call that was not rejected, which was made from the case.
  std::shared_ptr<const Case> malformed;
  std::optional<Site> site;

  /// How far off the worst wrong number is, relative to the size of its terms: 0.01 is 1%. Unlike
  /// `excess`, it does not depend on the dtype. It is 0 for a failure that is no wrong number.
  double error = 0;
  /// The same averaged over the output, with a right element as 0 and a wrong one as 1 at most.
  double mean_error = 0;
  double extent = 0;         ///< The share of the output's elements that are wrong in this way.
  bool is_overflow = false;  ///< It is `non_finite`, with infinities and no NaN.
};

/// Whether a wrong forward result explains another failure of the same call. Beyond what their
/// symptoms tell, an overflow is a wrong number.
bool leads_to(const Failure& forward, const Failure& other);

Failure failure_of(const CallFault& fault);

struct Verdict {
  /// One for each symptom: those that need no oracle, then those of each output in the order of
  /// `output_specs`, then those of properties.
  std::vector<Failure> failures;
  std::string refusal;  ///< Not empty: why the target did not run the case.
  std::string extreme;  ///< Not empty: why the input is extreme.
  int64_t elements = 0;
  int64_t ill_conditioned =
      0;                    ///< Elements on which an error of a quarter of the terms would pass.
  double worst_share = 0;   ///< The greatest error over its bound.
  int64_t skipped = 0;      ///< Elements outside a large case's sample; `elements` leaves them out.
  bool over_limit = false;  ///< See `Reply`.

  int64_t instructions = 0;  ///< That the emulator ran for it, if they were counted.
  /// Another case, which was made for a property and turned out to fail by itself.
  std::shared_ptr<const Case> other_failing_case;
  /// If it is wrong and `buffer_independence` was checked: how it is wrong with the other poison.
  Symptoms with_other_poison;
  /// Not empty: why one of its calls was left out as a host substitute. See `Reply`.
  std::string substitute;

  /// Null if the case does not fail in this way.
  const Failure* find(const Symptom& symptom) const;
  /// The failure that a file names with these words, wherever in device code it lies today. If
  /// `kernel` is given, a race in another kernel is not that one.
  const Failure* find_saved(std::string_view check, std::string_view output,
                            std::string_view kernel = "") const;
  /// The failure of the forward pass that this symptom follows from; null if none does.
  const Failure* upstream_of(const Symptom& symptom) const;
  Symptoms symptoms() const;
  /// Whether passing says little: most of the elements could not be judged.
  bool vacuous() const { return 2 * ill_conditioned > elements; }
};

/// The oracle's answer for a call that gave these results. `called` comes from `Domain::as_called`.
Expected expected_of(const Case& called, const Declaration& declaration, const Results& results);
Verdict judge(const Case& called, const Declaration& declaration, const Results& results);
/// Against some other answer than the oracle's for this case. Outputs that it lacks are skipped.
Verdict judge(const Case& called, const Declaration& declaration, const Results& results,
              Expected expected);

/// The flat indices in one output or extra that are unwritten, wrongly non-finite or past the
/// margin.
std::vector<int64_t> wrong_elements(const Case& called, const Declaration& declaration,
                                    const Results& results, const std::string& output);

}  // namespace kernfuzz
