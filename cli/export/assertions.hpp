// What an exported test asserts about the results of a call.
#pragma once

#include "properties/check/checks.hpp"

namespace kernfuzz {

struct Assertion {
  enum class Kind : uint8_t {
    within,      ///< Each element is within its tolerance of what is expected.
    sum_within,  ///< Their sum is, each times its weight if there are any.
    finite,
    not_finite,
    same_as_first,  ///< All of the output has the bits of `elements` in the test's first call.
  };

  Kind kind;
  std::string output;
  std::vector<int64_t> elements;  ///< Flat indices; empty for all.
  std::vector<double> expected;   ///< NaN where any value passes.
  std::vector<double> tolerance;  ///< One, or one for each element.
  Shape shape;
  std::string remark;
  std::vector<double> weights;
};

/// Restates the checks of a call: those that `results` fail, or all of them if they fail none or
/// are null. The checks of the `saved` symptoms are there whether they fail or not. That weights
/// sum to one is left out unless it fails or is one of those.
std::vector<Assertion> assertions_for(const Case& called, const Declaration& declaration,
                                      const Results* results, const Symptoms& saved);

/// That every element of an output is right, with a tolerance for each.
Assertion elementwise(const std::string& output, const OutputRule& rule,
                      const Tensor* seen = nullptr);

}  // namespace kernfuzz
