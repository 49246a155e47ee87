// Judges a kernel's results against the oracle's.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cases/outputs.hpp"
#include "properties/declaration.hpp"
#include "properties/output_rule.hpp"

namespace kernfuzz {

/// Which check failed on which output. A crash has no output.
struct Symptom {
  std::string check;
  std::string output;
  std::string kind;   ///< Of a fault in device code; empty for any other, or if it is not known.
  std::string place;  ///< Its source line, or failing that its kernel; likewise.

  /// Whether both are known to be of different kinds, or in different places.
  bool is_elsewhere(const Symptom& other) const {
    const auto differ = [](const std::string& a, const std::string& b) {
      return !a.empty() && !b.empty() && a != b;
    };
    return differ(kind, other.kind) || differ(place, other.place);
  }

  /// Weights that do not sum to one are a mismatch seen where the bound is too wide to show it, so
  /// the two are one symptom. So is all that one line does wrong in one way, whatever it hits.
  bool operator==(const Symptom& other) const {
    if (is_elsewhere(other)) return false;
    if (!place.empty() && !other.place.empty()) return true;
    const auto is_wrong_value = [](const Symptom& s) {
      return s.check == "mismatch" || s.check == "weights_sum_to_one";
    };
    return output == other.output &&
           (check == other.check || (is_wrong_value(*this) && is_wrong_value(other)));
  }
};

/// The worst element of one output.
struct Failure {
  Symptom symptom;
  std::string detail;  ///< "grad_q[0,0,0,0] is NaN; it should be 0"
  /// The error over the greatest that passes. Infinite where there is no such measure.
  double excess = INFINITY;
  /// For `validates`: the call that was not rejected, which was made from the case.
  std::shared_ptr<const Case> malformed;
  std::optional<Site> site;
};

Failure failure_of(const Mishap& mishap);

struct Verdict {
  std::vector<Failure> failures;  ///< At most one for each output, in the order of `output_specs`.
  std::string refusal;            ///< Not empty: why the target did not run the case.
  std::string extreme;            ///< Not empty: why the input is extreme.
  int64_t elements = 0;
  int64_t ill_conditioned =
      0;                   ///< Elements on which an error of a quarter of the terms would pass.
  double worst_share = 0;  ///< The greatest error over its bound.
  int64_t skipped = 0;     ///< Elements outside a large case's sample; `elements` leaves them out.

  /// Null if the case does not fail in this way.
  const Failure* find(const Symptom& symptom) const;
  /// Whether passing says little: most of the elements could not be judged.
  bool vacuous() const { return 2 * ill_conditioned > elements; }
};

/// `called` comes from `Domain::as_called`.
Verdict judge(const Case& called, const Declaration& declaration, const Results& results);
/// Against some other answer than the oracle's for this case. Outputs that it lacks are skipped.
Verdict judge(const Case& called, const Declaration& declaration, const Results& results,
              Expected expected);

/// The flat indices in one output or extra that are unwritten, wrongly non-finite or past the
/// margin.
std::vector<int64_t> wrong_elements(const Case& called, const Declaration& declaration,
                                    const Results& results, const std::string& output);

/// 0 for the worst kind of failure, and more for milder ones.
int mildness(std::string_view check);

}  // namespace kernfuzz
