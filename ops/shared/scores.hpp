// The causes that the ops with a softmax have in common.
#pragma once

#include "fuzz/explain/causes.hpp"

namespace kernfuzz {

inline Cause finite_mask_cause() {
  return {"finite_mask",
          "a finite number stands in for -inf, so masked entries get weight when nothing in the "
          "row is far above it. Use -inf, and give an empty row zeros."};
}

/// How to move the scores of an op's cases.
struct ScoreShifts {
  /// Where the greatest score of the row that is wrong lies.
  double (*level_of_wrong_row)(const Lab&);
  /// Adds a constant to each row, so that its greatest score is near 0. The weights stay the same.
  void (*centre)(Case&);
  Words mirrored;  ///< Negating these puts the scores as far on the other side of zero.
  /// If a backward pass rebuilds the weights from the LSE: the right one for each row of `out`.
  std::vector<double> (*saved_lses)(const Case&) = nullptr;
};

MaybeCause wrong_maximum(const Lab& lab, const ScoreShifts& shifts);

/// Takes the greatest live entry of each row from all its finite entries.
void centre_rows(Tensor& tensor, const Rows& rows, const std::vector<bool>& live);
/// The greatest live entry of a row; -inf if there is none.
float greatest_live(const Tensor& tensor, const Rows& rows, const std::vector<bool>& live,
                    int64_t row);

}  // namespace kernfuzz
