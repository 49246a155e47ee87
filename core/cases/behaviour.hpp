// How badly a fault showed when it was measured. It is saved with a finding, and copied to a known
// list, so that a later run can tell whether the fault has grown.
#pragma once

#include <string>
#include <vector>

#include "core/base/json_reader.hpp"

namespace kernfuzz {

/// Of one symptom, over the sample. An error is relative to the size of the element's terms, so
/// 0.01 is 1% off; it is 0 for a symptom that has no size, such as a NaN.
struct SymptomBehaviour {
  std::string check;
  std::string output;
  int64_t failed = 0;
  double median_error = 0;
  double high_error = 0;     ///< Nine in ten of the failures were no greater.
  double median_extent = 0;  ///< The share of the output's elements that were wrong.
  /// The greatest error, averaged over an output, once a failing case was given plain values.
  double plain_error = 0;

  bool operator==(const SymptomBehaviour&) const = default;
};

struct Behaviour {
  double error = 0;   ///< On the finding's own case.
  int64_t cases = 0;  ///< In the sample: ordinary cases that meet the finding's needs.
  std::vector<SymptomBehaviour> symptoms;
  double least_error = 0;  ///< If not 0: smaller errors are of another fault, and were not counted.

  bool operator==(const Behaviour&) const = default;
};

/// Throws InputError.
Behaviour read_behaviour(const Node& node);
Json behaviour_json(const Behaviour& behaviour);

}  // namespace kernfuzz
