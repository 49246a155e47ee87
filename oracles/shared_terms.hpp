// A row whose elements are ill-conditioned one by one, because they share a few uncertain numbers:
//   result[j] = base[j] + sum over k of c[k] factor[k][j]
// Whatever numbers c a kernel has, it has the same ones for the whole row. So a few of its results
// tell c, and the others are then held to narrow bounds.
#pragma once

#include <vector>

#include "oracles/oracle.hpp"

namespace kernfuzz {

struct SharedTerm {
  double low = 0;  ///< The range of its c, margin included.
  double high = 0;
  std::vector<double> factor;
  std::vector<double> e_factor;  ///< Empty if the factors are exact.
};

struct SharedRow {
  std::vector<double> base;
  std::vector<double> error;  ///< What does not grow with any c.
  std::vector<SharedTerm> terms;
  std::vector<double> seen;  ///< The kernel's results.
  /// How far they may be from `seen`, as when they are read from codes. Empty if they are exact.
  std::vector<double> e_seen;
};

/// Gives the row's elements, from `first` on, the value and bound that follow from the rest of the
/// row, where that is much narrower. If the row does not agree with itself, its worst element is
/// added to `output.relations`. A row that is wrong by its own bounds is left as it is.
void narrow_row(const SharedRow& row, int64_t first, Reference& output);

}  // namespace kernfuzz
