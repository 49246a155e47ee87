// A BLAS would do this no faster at these sizes, and the program would need one at run time.
#include "oracles/attention/matrix.hpp"

#include <algorithm>

#include "core/base/pack.hpp"

namespace kernfuzz {
namespace {

/// So many rows of a panel of B stay in the first cache.
constexpr int64_t kPanelTerms = 96;

template <typename T, int kBytes>
struct Product {
  static constexpr int kLanes = kBytes / sizeof(T);
  using Vector = typename VectorOf<T, kLanes>::Type;

  /// A block of C that fits the registers.
  template <int kRows, int kVectors>
  KERNFUZZ_INLINE void block(int64_t row, int64_t column, int64_t ahead) const {
    Vector sums[kRows][kVectors] = {};
    const T* left = a.first + row * a.row_step;
    const T* right = b.first + column;
    constexpr int kLines = (kBytes * kVectors + kRowBytes - 1) / kRowBytes;
    for (int i = 0; i < kRows; ++i) {
      for (int j = 0; j < kLines; ++j)
        __builtin_prefetch(c.first + (row + i) * c.row_step + column + j * padded<T>(1), 1, 2);
    }
    for (int64_t term = 0; term < terms; ++term, left += a.column_step, right += b.row_step) {
      __builtin_prefetch(right + ahead, 0, 2);
      Vector factors[kVectors];
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) std::memcpy(&factors[j], right + j * kLanes, kBytes);
#pragma GCC unroll 6
      for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
        for (int j = 0; j < kVectors; ++j) sums[i][j] += left[i * a.row_step] * factors[j];
      }
    }
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) {
        T* place = c.first + (row + i) * c.row_step + column + j * kLanes;
        Vector total = {};
        if (into == Into::add) std::memcpy(&total, place, sizeof total);
        total += sums[i][j];
        std::memcpy(place, &total, sizeof total);
      }
    }
  }

  /// Meanwhile, its blocks each fetch a part of the next panel of B.
  template <int kVectors>
  KERNFUZZ_INLINE void panel(int64_t rows, int64_t column, int64_t columns) const {
    const bool is_last = column + kVectors * kLanes >= columns;
    const int64_t next = is_last ? terms * b.row_step - column : kVectors * kLanes;
    int64_t row = 0;
    for (; row + 6 <= rows; row += 6)
      block<6, kVectors>(row, column, next + row / 6 % kVectors * kLanes);
    for (; row + 2 <= rows; row += 2) block<2, kVectors>(row, column, next);
    if (row < rows) block<1, kVectors>(row, column, next);
  }

  KERNFUZZ_INLINE void run(int64_t rows, int64_t columns) const {
    int64_t column = 0;
    // Only AVX-512 has registers for 24 sums.
    if constexpr (kBytes == 64) {
      for (; column + 3 * kLanes < columns; column += 4 * kLanes) panel<4>(rows, column, columns);
    }
    for (; column + kLanes < columns; column += 2 * kLanes) panel<2>(rows, column, columns);
    if (column < columns) panel<1>(rows, column, columns);
  }

  View<T> a;
  View<T> b;
  View<T> c;
  int64_t terms;
  Into into;
};

}  // namespace

template <typename T>
void multiply(ProductShape shape, View<T> a, View<T> b, View<T> c, Into into) {
  for (int64_t done = 0; done < shape.terms; done += kPanelTerms, into = Into::add) {
    const int64_t terms = std::min(kPanelTerms, shape.terms - done);
    vectorised([=](auto bytes) {
      Product<T, bytes>{{a.first + done * a.column_step, a.row_step, a.column_step},
                        {b.first + done * b.row_step, b.row_step},
                        c,
                        terms,
                        into}
          .run(shape.rows, shape.columns);
    });
  }
}

template void multiply(ProductShape, View<double>, View<double>, View<double>, Into);
template void multiply(ProductShape, View<float>, View<float>, View<float>, Into);

}  // namespace kernfuzz
