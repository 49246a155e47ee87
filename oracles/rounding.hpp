// The error model that the oracles share. Throughout, e_NAME bounds the error of a kernel's NAME.
#pragma once

#include <cmath>
#include <span>
#include <string_view>
#include <vector>

#include "oracles/oracle.hpp"

namespace kernfuzz {

inline constexpr double kUnit = 0x1p-24;    ///< FP32's unit roundoff.
inline constexpr double kFlush = 0x1p-126;  ///< What FP32 loses when it flushes a subnormal.
/// Stands for an error without limit. Unlike infinity, it gives 0 when a factor is exactly 0.
inline constexpr double kUnbounded = 1e150;

/// The relative error of a sum in one chain, where one large term can swallow all the others.
inline double chain(int64_t terms) { return static_cast<double>(4 + terms) * kUnit; }

/// The relative error of a chain in each lane, and then a tree over the lanes.
inline double tree(int64_t terms, int64_t lanes) {
  const auto n = static_cast<double>(terms);
  return (4 + std::log2(n) + n / static_cast<double>(lanes)) * kUnit;
}

/// The relative error of one element of a matrix product of FP32 operands. Cutting an operand to
/// TF32 loses under 2^-10 of it. Three products drop low x low, under 2^-20, and cut each low part
/// from 13 bits to 11, which loses under 2^-21.
inline double matmul_error(MatrixProduct kind, int64_t terms) {
  if (kind == MatrixProduct::tf32x3) return 0x1p-19 + chain(3 * terms);
  return (kind == MatrixProduct::tf32 ? 0x1p-9 : 0) + chain(terms);
}

/// Above this, a sum of squares may not fit FP32.
inline constexpr float kMaxSquared = 0x1p50F;

Reference zero_output(DType dtype, const Shape& shape);
/// Gives an output so many elements past its end, up to a pack, without moving it.
void set_slack(Reference& output, int64_t elements);
/// Adds an output of zeros, into which an oracle sums values, errors and sizes.
Reference& add_output(Expected& expected, std::string_view name, DType dtype, const Shape& shape);
/// Adds `grad_NAME`; null if the case has no such input or no backward pass.
Reference* add_gradient(Expected& expected, const Case& c, std::string_view name);

inline void add_term(Reference& output, int64_t i, double value, double error, double size) {
  output.value[i] += value;
  output.bound[i] += error;
  output.size[i] += size;
}

/// Turns summed errors into bounds: the result is rounded to its dtype, and each of its `terms`
/// may have been flushed to zero. Returns whether the dtype has room for every result.
bool store(Reference& output, int64_t terms);

/// Marks the input as extreme, if `holds` and it is not yet.
inline void extreme_if(Expected& expected, bool holds, std::string_view why) {
  if (holds && expected.extreme.empty()) expected.extreme = why;
}
/// Stores an output, which may be null, and marks the input as extreme if it does not fit.
void store_or_extreme(Expected& expected, Reference* output, int64_t terms);
/// Marks the input as extreme if a finite value's square would leave FP32 no room for a sum.
void check_squares(Expected& expected, const Case& c,
                   std::initializer_list<std::string_view> names);

/// The softmax of one row.
struct Weights {
  std::vector<double> w;
  std::vector<double> e_w;
  double lse = 0;
  double e_lse = 0;
};

/// The true scores are `shift + scores`; they are kept apart so that a huge shift does not swallow
/// them. `e_scores` holds their errors, and gains those of the exponential. `e_sum` is the
/// relative error of adding up a row. The row must not be empty.
void softmax_weights(std::span<const double> scores, double shift, std::span<double> e_scores,
                     double e_sum, Weights& result);

/// How far from one the weights of a row may add up, if they are exp(score - LSE) in FP32. A
/// mask-like shift earns no slack: there such a kernel is wrong by up to the row's length.
double lse_slack(double lse, double shift, int64_t terms);

}  // namespace kernfuzz
