// Matrices with padded rows, and their products.
#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <new>

namespace kernfuzz {

/// Rows are whole vectors of this many bytes, so that no loop has a remainder.
inline constexpr int64_t kRowBytes = 64;

template <typename T>
constexpr int64_t padded(int64_t columns) {
  constexpr int64_t kStep = kRowBytes / sizeof(T);
  return (columns + kStep - 1) / kStep * kStep;
}

/// Element (i, j) is at `first[i * row_step + j * column_step]`.
template <typename T>
struct View {
  T* first;
  int64_t row_step;
  int64_t column_step = 1;

  View transposed() const { return {first, column_step, row_step}; }
};

/// Its memory is kept when it is reshaped, and is not cleared.
template <typename T>
class Matrix {
 public:
  void reshape(int64_t rows, int64_t columns) {
    // An odd number of cache lines, or a column would lie in few of the cache's sets.
    step_ = padded<T>(columns);
    if (step_ * sizeof(T) % (4 * kRowBytes) == 0) step_ += padded<T>(1);
    count_ = rows * step_;
    if (count_ <= capacity_) return;
    values_.reset();
    values_.reset(static_cast<T*>(::operator new(count_ * sizeof(T), kAlignment)));
    capacity_ = count_;
  }
  void make_zero(int64_t rows, int64_t columns) {
    reshape(rows, columns);
    if (count_ > 0) std::memset(values_.get(), 0, count_ * sizeof(T));
  }

  T* operator[](int64_t row) const { return values_.get() + row * step_; }
  /// The part that starts at this element.
  View<T> from(int64_t row, int64_t column) const { return {(*this)[row] + column, step_}; }

 private:
  static constexpr std::align_val_t kAlignment{kRowBytes};
  struct Free {
    void operator()(T* values) const { ::operator delete(values, kAlignment); }
  };

  std::unique_ptr<T, Free> values_;
  int64_t step_ = 0;
  int64_t count_ = 0;
  int64_t capacity_ = 0;
};

struct ProductShape {
  int64_t rows;
  int64_t columns;  ///< B and C must have room for `padded<T>` of it.
  int64_t terms;
};

enum class Into : uint8_t { overwrite, add };

/// C = A B, or C += A B. Only A may be transposed.
template <typename T>
void multiply(ProductShape shape, View<T> a, View<T> b, View<T> c, Into into);

}  // namespace kernfuzz
