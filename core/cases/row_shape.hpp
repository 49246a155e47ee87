// The shapes of the ops that reduce rows of one tensor, `x`: softmax and the norms.
#pragma once

#include <vector>

#include "core/cases/axes.hpp"
#include "core/cases/case.hpp"

namespace kernfuzz {

/// The sets of elements of `x` that are normalised together.
struct Rows {
  int64_t count;
  int64_t width;
  int64_t step;  ///< Between a row's elements: more than 1 for a softmax along an inner axis.

  /// The flat index of element `i` of a row.
  int64_t at(int64_t row, int64_t i) const {
    return step == 1 ? row * width + i : (row / step * width + i) * step + row % step;
  }
};

Rows rows_of(const Case& c);
/// `params.axis`, counted from the front.
size_t softmax_dim(const Case& c);
/// For each element of `x`, whether the mask, if there is one, leaves it.
std::vector<bool> unmasked_logits(const Case& c);
/// For each element of `x`, whether it takes part in its softmax: it is not masked, and not -inf.
std::vector<bool> live_logits(const Case& c);

void check_softmax_shapes(const Case& c);
void check_row_norm_shapes(const Case& c);
void check_group_norm_shapes(const Case& c);

std::vector<Axis> softmax_axes(const Case& c);
std::vector<Axis> row_norm_axes(const Case& c);
std::vector<Axis> group_norm_axes(const Case& c);

}  // namespace kernfuzz
