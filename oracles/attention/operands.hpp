// The operands and sums of attention's matrix products, with their magnitudes beside them.
#pragma once

#include <cmath>
#include <span>
#include <vector>

#include "core/base/pack.hpp"
#include "oracles/attention/matrix.hpp"
#include "oracles/rounding.hpp"

namespace kernfuzz {

/// Errors and sizes are held as `Bound`. In a float they are lifted, so that what underflows is
/// 2^40 times less than the floor of any bound.
template <typename Bound>
inline constexpr double kLift = sizeof(Bound) == sizeof(float) ? 0x1p40 : 1;

/// Some rows of an input. The padding is zero.
template <typename Bound>
struct Operand {
  Matrix<double> value;
  Matrix<Bound> magnitude;

  void take_rows(const Tensor& tensor, std::span<const int64_t> rows) {
    const int64_t width = tensor.shape.back();
    value.reshape(std::ssize(rows), padded<Bound>(width));
    magnitude.reshape(std::ssize(rows), width);
    vectorised([&](auto bytes) {
      using P = Pack<bytes>;
      const int64_t count = std::ssize(tensor.values);
      for (size_t i = 0; i < rows.size(); ++i) {
        for (int64_t d = 0; d < padded<Bound>(width); d += P::kLanes) {
          const int64_t at = rows[i] * width + std::min(d, width);
          const P x =
              P::where(P::first_lanes(width - d), P::load(tensor.values.data() + at, count - at));
          x.store(value[i] + d);
          abs(x).store(magnitude[i] + d);
        }
      }
    });
  }

  /// The rows become columns, of which there are then `columns`.
  void take_transposed(const Tensor& tensor, std::span<const int64_t> rows, int64_t columns) {
    const int64_t width = tensor.shape.back();
    value.reshape(width, columns);
    magnitude.reshape(width, columns);
    vectorised([&](auto bytes) {
      using P = Pack<bytes>;
      for (int64_t j = 0; j < columns; j += P::kLanes) {
        const float* sources[P::kLanes];
        for (int64_t i = 0; i < P::kLanes; ++i)
          sources[i] = &tensor.values[rows[std::min(j + i, std::ssize(rows) - 1)] * width];
        const auto real = P::first_lanes(std::ssize(rows) - j);
        for (int64_t d = 0; d < width; ++d) {
          typename P::Floats column;
          for (int64_t i = 0; i < P::kLanes; ++i) column[i] = sources[i][d];
          const P x = P::where(real, __builtin_convertvector(column, typename P::Doubles));
          x.store(value[d] + j);
          abs(x).store(magnitude[d] + j);
        }
      }
    });
  }
};

/// The left factor of a product: weights, or dS. Its errors and sizes are lifted.
template <typename Bound>
struct Factors {
  Matrix<double> value;
  Matrix<Bound> error;
  Matrix<Bound> size;

  void reshape(int64_t rows, int64_t columns) {
    value.reshape(rows, columns);
    error.reshape(rows, columns);
    size.reshape(rows, columns);
  }
  void clear_row(int64_t row, int64_t columns) {
    std::fill_n(value[row], columns, 0);
    std::fill_n(error[row], columns, 0);
    std::fill_n(size[row], columns, 0);
  }
};

/// Some rows of an output, while they are summed.
template <typename Bound>
struct Sums {
  Matrix<double> value;
  Matrix<Bound> error;
  Matrix<Bound> size;

  void make_zero(int64_t rows, int64_t width) {
    value.make_zero(rows, width);
    error.make_zero(rows, width);
    size.make_zero(rows, width);
  }

  /// Becomes `left` times the rows of `right` from `first` on.
  void set_product(ProductShape shape, const Factors<Bound>& left, const Operand<Bound>& right,
                   int64_t first) {
    value.reshape(shape.rows, shape.columns);
    error.reshape(shape.rows, shape.columns);
    size.reshape(shape.rows, shape.columns);
    const View<Bound> magnitudes = right.magnitude.from(first, 0);
    multiply(shape, left.value.from(0, 0), right.value.from(first, 0), value.from(0, 0),
             Into::overwrite);
    multiply(shape, left.error.from(0, 0), magnitudes, error.from(0, 0), Into::overwrite);
    multiply(shape, left.size.from(0, 0), magnitudes, size.from(0, 0), Into::overwrite);
  }

  /// Adds the transpose of `left` times `right` to the rows from `first` on.
  void add_transposed(ProductShape shape, const Factors<Bound>& left, const Operand<Bound>& right,
                      int64_t first) {
    const View<Bound> magnitudes = right.magnitude.from(0, 0);
    multiply(shape, left.value.from(0, 0).transposed(), right.value.from(0, 0),
             value.from(first, 0), Into::add);
    multiply(shape, left.error.from(0, 0).transposed(), magnitudes, error.from(first, 0),
             Into::add);
    multiply(shape, left.size.from(0, 0).transposed(), magnitudes, size.from(first, 0), Into::add);
  }

  /// Returns whether every error and size is finite.
  bool add_to(Reference& output, std::span<const int64_t> rows) const {
    const int64_t width = output.shape.back();
    return vectorised([&](auto /*bytes*/) {
      int overflowed = 0;
      for (size_t i = 0; i < rows.size(); ++i) {
        const double* values = value[i];
        const Bound* errors = error[i];
        const Bound* sizes = size[i];
        const int64_t first = rows[i] * width;
#pragma omp simd simdlen(8) reduction(| : overflowed)
        for (int64_t d = 0; d < width; ++d) {
          add_term(output, first + d, values[d], errors[d] / kLift<Bound>, sizes[d] / kLift<Bound>);
          overflowed |= static_cast<int>(!(errors[d] + sizes[d] < INFINITY));
        }
      }
      return overflowed == 0;
    });
  }
};

}  // namespace kernfuzz
