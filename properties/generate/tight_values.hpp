// Values on which an error bound is tight. A bound grows with the magnitudes of a sum's terms, and
// random terms cancel, so a small fault can hide beneath it. These terms do not cancel.
#pragma once

#include "core/cases/rows.hpp"
#include "properties/generate/draw.hpp"

namespace kernfuzz {

/// Marks some positions along an axis. Tensors that are filled along the same axis get the same
/// marks, so the products of their elements have one sign.
class TightValues {
 public:
  static TightValues drawn(Recipe& recipe) {
    return recipe.values([](Recipe& r) { return TightValues(r); });
  }

  /// Whether each line has only a few marks, at the edges of tiles and anywhere. With zeros between
  /// them, each is a large part of its sum. If not, half of the positions are marked.
  bool is_sparse() const { return marks_per_line_ > 0; }
  /// 1, or so large that a 16-bit sum of such terms overflows.
  double gain() const { return gain_; }

  /// It is about `high` at the marks of each of the `lines`, and about `low` elsewhere.
  Tensor fill(DType dtype, const Shape& shape, const Rows& lines, double low, double high) const;
  /// As above, for terms that are all positive, or else zero but for the marks.
  Tensor terms(DType dtype, const Shape& shape, const Rows& lines, double scale) const {
    return fill(dtype, shape, lines, is_sparse() ? 0 : scale / 2, 1.5 * scale);
  }

 private:
  explicit TightValues(Recipe& recipe);
  std::vector<int64_t> few_marks(int64_t line, int64_t length) const;

  uint64_t seed_;
  int64_t marks_per_line_;
  int64_t runs_;  ///< Of marked and unmarked positions by turns; 0 if they are scattered.
  double noise_;  ///< As a share of each value. With none, every partial sum may be exact.
  double gain_;
};

/// The lines of a tensor along one of its dimensions.
Rows lines_along(const Shape& shape, size_t dim);

}  // namespace kernfuzz
