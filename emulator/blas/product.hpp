// D = activation(alpha A B + beta C + bias), which every supported cuBLAS product comes down to.
#pragma once

#include <optional>

#include "emulator/blas/elements.hpp"

namespace kernfuzz::emulator::blas {

/// A view of device memory. Steps count elements, and may be 0 or negative.
struct Matrix {
  const void* data = nullptr;
  DataType type = DataType::fp32;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t row_step = 1;
  int64_t column_step = 0;
  bool conjugated = false;

  /// Unsigned, so that a wild step gives a wild address, which the bounds check then reports.
  void* at(int64_t row, int64_t column) const {
    const uint64_t index =
        static_cast<uint64_t>(row) * row_step + static_cast<uint64_t>(column) * column_step;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return reinterpret_cast<void*>(reinterpret_cast<uint64_t>(data) + index * bytes_of(type));
  }
};

/// What FP32 operands are rounded to before they are multiplied.
enum class Rounding : uint8_t { none, tf32, fp16, bf16 };
enum class Activation : uint8_t { none, relu, gelu };

struct Product {
  Matrix a;
  Matrix b;
  Matrix c;
  Matrix d;
  Number alpha = 1;            ///< If it is 0, A and B are not read.
  Number beta = 0;             ///< If it is 0, C is not read.
  std::optional<Matrix> bias;  ///< One column, with a value for each row of D.
  Activation activation = Activation::none;
  Rounding rounding = Rounding::none;

  bool reads_factors() const { return alpha != 0.0 && a.columns > 0; }
  bool reads_c() const { return beta != 0.0; }
};

/// Only the arithmetic: the caller has checked the addresses. A long one calls `heartbeat`.
void compute(const Product& product, void (*heartbeat)());

}  // namespace kernfuzz::emulator::blas
