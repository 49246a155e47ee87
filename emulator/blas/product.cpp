// FP32 and 16-bit operands are summed in FP32, as on a GPU, and all others in FP64.
#include "emulator/blas/product.hpp"

#include <array>
#include <numbers>
#include <vector>

namespace kernfuzz::emulator::blas {
namespace {

// A tile of FP32 sums fills eight of AVX2's sixteen registers.
constexpr int64_t kTileRows = 16;
constexpr int64_t kTileColumns = 4;
// So many terms are summed at a time, so that a panel of A stays in the first-level cache.
constexpr int64_t kPanelDepth = 256;
constexpr int64_t kTermsPerHeartbeat = int64_t{1} << 28U;

float rounded(float x, Rounding rounding) {
  if (rounding == Rounding::none || !std::isfinite(x)) return x;
  if (rounding == Rounding::fp16) return Fp16::widen(Fp16::narrow(x));
  if (rounding == Rounding::bf16) return Bf16::widen(Bf16::narrow(x));
  return float_of((bits_of(x) + 0x1000) & ~0x1fffU);
}

template <typename Sum>
[[gnu::always_inline]] inline Sum element(const Matrix& matrix, int64_t row, int64_t column,
                                          Rounding rounding) {
  const Number value = load(matrix.at(row, column), matrix.type);
  if constexpr (std::is_same_v<Sum, float>) {
    return rounded(static_cast<float>(value.real()), rounding);
  } else if constexpr (std::is_same_v<Sum, double>) {
    return value.real();
  } else {
    return matrix.conjugated ? std::conj(value) : value;
  }
}

template <typename Sum>
using Tile = std::array<std::array<Sum, kTileRows>, kTileColumns>;

/// `a` has kTileRows values for each term, and `b` has `depth` values for each column.
template <typename Sum>
Tile<Sum> multiply_panels(const Sum* a, const Sum* b, int64_t depth) {
  Tile<Sum> tile{};
  for (int64_t p = 0; p < depth; ++p) {
#pragma GCC unroll 4
    for (int64_t j = 0; j < kTileColumns; ++j) {
#pragma GCC unroll 16
      for (int64_t i = 0; i < kTileRows; ++i) tile[j][i] += a[p * kTileRows + i] * b[j * depth + p];
    }
  }
  return tile;
}

/// A B, column by column.
template <typename Sum>
std::vector<Sum> multiply(const Matrix& a, const Matrix& b, Rounding rounding,
                          void (*heartbeat)()) {
  const int64_t most_depth = std::min(kPanelDepth, a.columns);
  std::vector<Sum> sums(a.rows * b.columns);
  std::vector<Sum> a_panel(kTileRows * most_depth);
  std::vector<Sum> b_panel((b.columns + kTileColumns) * most_depth);
  int64_t terms = 0;
  for (int64_t start = 0; start < a.columns; start += kPanelDepth) {
    const int64_t depth = std::min(kPanelDepth, a.columns - start);
    for (int64_t j = 0; j < b.columns; ++j) {
      for (int64_t p = 0; p < depth; ++p)
        b_panel[j * depth + p] = element<Sum>(b, start + p, j, rounding);
    }
    for (int64_t top = 0; top < a.rows; top += kTileRows) {
      const int64_t rows = std::min(kTileRows, a.rows - top);
      for (int64_t i = 0; i < rows; ++i) {
        for (int64_t p = 0; p < depth; ++p)
          a_panel[p * kTileRows + i] = element<Sum>(a, top + i, start + p, rounding);
      }
      for (int64_t left = 0; left < b.columns; left += kTileColumns) {
        const Tile<Sum> tile = multiply_panels(a_panel.data(), &b_panel[left * depth], depth);
        for (int64_t j = 0; j < std::min(kTileColumns, b.columns - left); ++j) {
          for (int64_t i = 0; i < rows; ++i) sums[(left + j) * a.rows + top + i] += tile[j][i];
        }
      }
      terms += kTileRows * depth * b.columns;
      if (terms < kTermsPerHeartbeat) continue;
      terms = 0;
      if (heartbeat != nullptr) heartbeat();
    }
  }
  return sums;
}

/// cuBLASLt's GELU is the approximation by tanh.
template <typename Sum>
Sum activated(Sum x, Activation activation) {
  if constexpr (std::is_floating_point_v<Sum>) {
    if (activation == Activation::relu) return x < 0 ? 0 : x;
    if (activation == Activation::gelu) {
      const double inner = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
      return static_cast<Sum>(0.5 * x * (1 + std::tanh(inner)));
    }
  }
  return x;
}

template <typename Sum>
void compute_in(const Product& product, void (*heartbeat)()) {
  const Matrix& d = product.d;
  const Sum alpha = element<Sum>({&product.alpha, DataType::complex128}, 0, 0, Rounding::none);
  const Sum beta = element<Sum>({&product.beta, DataType::complex128}, 0, 0, Rounding::none);
  std::vector<Sum> sums;
  if (product.reads_factors())
    sums = multiply<Sum>(product.a, product.b, product.rounding, heartbeat);
  for (int64_t j = 0; j < d.columns; ++j) {
    for (int64_t i = 0; i < d.rows; ++i) {
      Sum value = sums.empty() ? Sum{} : alpha * sums[j * d.rows + i];
      if (product.reads_c()) value += beta * element<Sum>(product.c, i, j, Rounding::none);
      if (product.bias) value += element<Sum>(*product.bias, i, 0, Rounding::none);
      store(d.at(i, j), d.type, activated(value, product.activation));
    }
  }
}

}  // namespace

void compute(const Product& product, void (*heartbeat)()) {
  const DataType type = product.d.type;
  if (is_complex(type)) return compute_in<Number>(product, heartbeat);
  if (type == DataType::fp64 || type == DataType::int32)
    return compute_in<double>(product, heartbeat);
  compute_in<float>(product, heartbeat);
}

}  // namespace kernfuzz::emulator::blas
