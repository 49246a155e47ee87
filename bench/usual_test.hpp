#pragma once

#include <map>
#include <vector>

#include "fuzz/campaign/target.hpp"

namespace kernfuzz {

/// The test that kernels usually ship with: normal inputs, round shapes, one option at a time, and
/// the tolerances of torch.testing.assert_close, doubled until a correct kernel passes.
class UsualTest {
 public:
  UsualTest(Job& job, const Target& correct);

  bool fails(Job& job, const Target& target) const;

 private:
  struct Example {
    Case called;
    Expected expected;
  };

  /// The greatest error over its tolerance; infinite if the kernel does not return.
  static double error_of(Job& job, const Target& target, const Example& example);

  std::vector<Example> examples_;
  std::map<DType, double> looseness_;
};

}  // namespace kernfuzz
