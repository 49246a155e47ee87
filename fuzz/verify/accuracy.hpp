// How far two kernels' passing results lie from the right answer, and from each other.
#pragma once

#include <string>
#include <vector>

#include "fuzz/verify/pair.hpp"

namespace kernfuzz {

/// Errors as shares of the bound. Each but `worst` is a sum, over cases, of the case's mean.
struct ErrorShares {
  double size = 0;
  double worst = 0;
  double bias = 0;     ///< Above the right value is positive.
  double outward = 0;  ///< Farther from zero is positive, so truncation shows here.
};

struct OutputAccuracy {
  std::string output;
  int64_t cases = 0;
  int64_t identical_cases = 0;
  int64_t elements = 0;
  int64_t identical_elements = 0;
  ErrorShares before;
  ErrorShares after;

  double mean(double sum) const { return sum / static_cast<double>(cases); }
};

using Accuracy = std::vector<OutputAccuracy>;

/// Of one case that both pass. Both are measured against the old kernel's bound, so that a looser
/// declaration does not look like a smaller error.
Accuracy measure_accuracy(const Pair& pair, const Case& c, const PairVerdict& both);
void add_accuracy(Accuracy& total, const Accuracy& more);

}  // namespace kernfuzz
