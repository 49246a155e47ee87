// FP64 values with an error bound for each element. docs/judging.md gives the method.
#pragma once

#include <array>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/cases/case.hpp"

namespace kernfuzz {

/// A result fails beyond this many bounds. The slack covers tensor cores, which truncate.
inline constexpr double kMargin = 2;
/// A bias or logit this far from zero stands in for a mask.
inline constexpr double kMaskLike = 1000;
/// Of attention with more scores than this, 16,384 x 16,384, only a sample is computed.
inline constexpr int64_t kSampleAbove = int64_t{1} << 28;

/// How attention multiplies FP32 matrices, the most exact first. Tensor cores take 10 bits of each
/// operand, or split it in two and add three such products.
enum class MatrixProduct : uint8_t { fp32, tf32x3, tf32 };
inline constexpr std::array<std::string_view, 3> kMatrixProductNames{"fp32", "tf32x3", "tf32"};

/// What a kernel says about its own arithmetic. Sums and statistics are otherwise FP32.
struct Precision {
  bool narrow_products = false;  ///< The products between its steps are rounded to the dtype.
  bool narrow_scaled_q = false;  ///< Attention rounds Q times the scale to the dtype.
  int64_t lanes = 8;             ///< A row is added up in at least this many separate chains.
  MatrixProduct matmul = MatrixProduct::fp32;
  /// Attention adds a row's weights after rounding them to the dtype.
  bool narrow_row_sum = false;
  bool narrow_scaled_k = false;     ///< Attention rounds K times the scale to the dtype.
  bool narrow_scores = false;       ///< Attention or softmax rounds each score to the dtype.
  bool narrow_accumulator = false;  ///< Its matrix products add up in FP16.
  bool narrow_dequantized = false;  ///< It rounds a code times its scale to the dtype.
  double exp_error = 0;             ///< The relative error of an `exp` that is coarser than usual.
  bool backward_from_output = false;  ///< A norm recovers its normalised row from `out`.
  bool exact_residual_sum = false;    ///< It normalises x + residual as it is in FP32.
  bool truncates = false;      ///< It rounds toward zero. That is within the margin, but is a bias.
  int64_t dropout_levels = 0;  ///< If not 0, dropout compares a random integer below this.
};

/// Some elements of an output must add up to `total`, because softmax weights add up to one.
struct SumRule {
  int64_t first;
  int64_t count;
  int64_t step;
  double total;
  double bound;
};

/// An element that disagrees with others of its row. Their results, each times its weight, move
/// the range that it should lie in; `low` and `high` are for the results that the kernel gave.
struct Relation {
  int64_t element;
  double low;
  double high;
  std::vector<int64_t> given;
  std::vector<double> weights;
  /// The row may agree with itself, but only by numbers that rounding cannot give.
  bool is_of_range = false;
};

/// The right answer for one output.
struct Reference {
  DType dtype = DType::fp32;
  Shape shape;
  std::vector<double> value;
  std::vector<double> bound;  ///< Never NaN; infinite where rounding can explain any result.
  std::vector<double> size;   ///< The sum of the terms' magnitudes, which does not cancel.

  std::vector<double> low;  ///< If not empty: the range of any weighted mean, margin included.
  std::vector<double> high;
  std::vector<SumRule> sums;
  std::vector<Relation> relations;  ///< See `narrow_row`.

  bool is_lse = false;         ///< See `Output`.
  std::vector<int64_t> empty;  ///< Elements that belong to a row in which all is masked.
  std::vector<int64_t> spare;  ///< Elements of tokens past the last segment.
  int64_t skipped =
      0;  ///< Elements outside the sample. Their value is 0, and their bound infinite.
};

struct Expected {
  std::map<std::string, Reference, std::less<>> outputs;
  std::string extreme;  ///< Why the input is extreme; empty if it is ordinary.
  bool tuned = false;   ///< Vectors or matrix products computed some of it.
};

/// A plain oracle reads like the formulas, and takes any valid case. An op may also have a tuned
/// one, which gives the same answer faster, and leaves to the plain one what it cannot.
enum class Method : uint8_t { fastest, plain };

/// What a kernel returned, as far as it is known, and how much of a case to compute.
struct OracleRequest {
  const Tensor* kernel_out = nullptr;
  const Tensors* kernel_outputs = nullptr;  ///< They narrow codes and ill-conditioned rows.
  int64_t sample_above = kSampleAbove;
  Method method = Method::fastest;
};

/// Every output of a valid case; gradients too, if it has `grad_out`. `kernel_out`, the `out` that
/// the kernel gave, tightens the bounds of gradients that are computed from it.
Expected run_oracle(const Case& c, const Precision& precision, const Tensor* kernel_out = nullptr);
Expected run_oracle(const Case& c, const Precision& precision, const OracleRequest& request);

}  // namespace kernfuzz
