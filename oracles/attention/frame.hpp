// What the plain and the tuned attention oracle share: the outputs, and all that is done once for
// a query rather than for each of its keys.
#pragma once

#include <algorithm>
#include <vector>

#include "core/base/vectorised.hpp"
#include "oracles/attention/dropout.hpp"
#include "oracles/attention/mask.hpp"
#include "oracles/attention/narrow_steps.hpp"
#include "oracles/attention/rotation.hpp"
#include "oracles/quantize.hpp"
#include "oracles/rounding.hpp"

namespace kernfuzz {

inline constexpr double kMaxOrdinaryScore = 0x1p20;
/// The relative error of a GPU's tanh instruction, which only a 16-bit kernel may use.
inline constexpr double kApproximateTanh = 0x1p-11;
inline constexpr const char* kExtremeScore = "a scaled q.k is above 2^20, or is NaN";
inline constexpr const char* kExtremeDs = "dS may not fit its dtype";

inline const float* row_of(const Tensor& tensor, int64_t row) {
  return tensor.values.data() + row * tensor.shape.back();
}

/// The queries of one sequence that share a KV head.
struct HeadGroup {
  Sequence sequence;
  int64_t kv_head = 0;
  std::vector<Query> queries;    ///< Those to compute.
  double e_total = 0;            ///< The relative error of the sum of a row's weights,
  double e_across = 0;           ///< of a matrix product over keys,
  double e_down = 0;             ///< and of one over queries.
  std::vector<SumRule> columns;  ///< Of grad_v.
};

/// What the softmax of one query leaves for the steps after it.
struct RowSummary {
  int64_t keys = 0;
  double slack = 0;  ///< See `lse_slack`.
  double sink = 0;   ///< The weight of the sink.
  double e_sink = 0;
  bool has_sink = false;
  double product_size = 0;  ///< The greatest sum of the magnitudes of a score's terms q[d] k[d].
};

/// delta = grad_out . out = sum(w dw)
struct Delta {
  double value = 0;
  double error = 0;
  double size = 0;
};

/// Over the keys of one query, where dw = grad_out . v.
struct DeltaSums {
  double from_weights = 0;  ///< The error that those of w bring to sum(w dw),
  double from_dw = 0;       ///< and those of dw.
  double size = 0;
};

struct AttentionFrame {
  AttentionFrame(const Case& given, const Precision& precision, const Tensor* given_out);
  AttentionFrame(const AttentionFrame&) = delete;
  AttentionFrame& operator=(const AttentionFrame&) = delete;

  /// Starts `group` afresh, with no queries.
  void open(HeadGroup& group, const Sequence& sequence, int64_t kv_head) const;
  void close(const HeadGroup& group);
  Expected finish();

  float sink_of(const Query& query) const {
    return sinks != nullptr ? sinks->values[query.head] : -INFINITY;
  }
  /// What rounding the weights first adds to the relative error of their sum. They are exp(score -
  /// greatest score), so that sum is at least 1, and each loses `unit` of itself or underflows.
  double e_rounded_sum(int64_t weights) const {
    return narrow_row_sum ? unit + static_cast<double>(weights) * floor : 0;
  }
  /// The relative error of one element of a matrix product.
  double e_matmul(int64_t terms) const {
    return matmul_error(matmul, terms) + narrow.e_accumulated(terms);
  }
  void mark_empty(const Query& query);
  void set_lse(const Query& query, double value, double error);

  KERNFUZZ_INLINE void check_scaled_q(int64_t row) {
    if (std::abs(scale) <= 1 && scaled_q != DType::fp16 && q_is_finite) return;
    const float* values = row_of(q, row);
    const double limit = largest(scaled_q);
    int too_large = 0;
    for (int64_t d = 0; d < shape.head_dim; ++d) too_large |= std::abs(scale * values[d]) > limit;
    extreme_if(expected, too_large != 0, "scaled Q does not fit its dtype");
  }

  KERNFUZZ_INLINE bool has_gradient(int64_t row) const {
    if (grad_out == nullptr) return false;
    const float* g = row_of(*grad_out, row);
    return std::any_of(g, g + shape.value_dim, [](float value) { return value != 0; });
  }

  /// `least` and `most` are over the query's V.
  KERNFUZZ_INLINE void set_range(const HeadGroup& group, int64_t row, const RowSummary& summary,
                                 const float* least, const float* most) {
    const int64_t n = shape.value_dim;
    const double flushed = static_cast<double>(summary.keys) * floor;
    const double share = 2 * unit + 2 * group.e_across + summary.slack + flushed;
    // A sink is a key whose value is zero.
    const float cap = sinks != nullptr ? 0 : INFINITY;
    double* low = &out.low[row * n];
    double* high = &out.high[row * n];
#pragma omp simd
    for (int64_t d = 0; d < n; ++d) {
      const double first = least[d] < cap ? least[d] : cap;
      const double last = most[d] > -cap ? most[d] : -cap;
      const double slack = share * (-first > last ? -first : last) + flushed;
      low[d] = first - kMargin * slack;
      high[d] = last + kMargin * slack;
    }
  }

  // Fused kernels take delta from their stored output, and inherit that output's error: the error
  // that it really has, where we can see it.
  KERNFUZZ_INLINE Delta delta_of(int64_t row, const DeltaSums& sums) const {
    const int64_t n = shape.value_dim;
    const float* g = row_of(*grad_out, row);
    const double* right = &out.value[row * n];
    const double* bound = &out.bound[row * n];
    const float* stored = kernel_out != nullptr ? row_of(*kernel_out, row) : g;
    double value = 0;
    double error = 0;
    double seen = 0;
    double products = 0;
#pragma omp simd reduction(+ : value, error, seen, products)
    for (int64_t d = 0; d < n; ++d) {
      value += g[d] * right[d];
      error += std::abs(g[d]) * (bound[d] * (1 + unit) + unit * std::abs(right[d]) + floor);
      products += std::abs(g[d] * right[d]);
      seen += g[d] * (stored[d] - right[d]);
    }
    if (kernel_out != nullptr)
      error = std::fmin(error, std::abs(seen) + unit * products + sums.from_weights);
    return {value, error + sums.from_dw, sums.size};
  }

  void add_sink_gradient(const Query& query, const RowSummary& summary, const Delta& delta);

  /// The columns of grad_v add up to those of grad_out, less the sink's share.
  KERNFUZZ_INLINE void add_to_columns(HeadGroup& group, int64_t row,
                                      const RowSummary& summary) const {
    const float* g = row_of(*grad_out, row);
    const auto keys = static_cast<double>(summary.keys);
    const double kept = 1 - summary.sink;
    // A weight is exp(score - LSE), with the LSE of the forward pass and a score that is computed
    // again. Each pass may add that score up in its own order.
    const double drift =
        std::min(std::expm1(2 * e_product * std::abs(scale) * summary.product_size), kUnbounded);
    const double share = 2 * unit + group.e_down + group.e_across + summary.slack +
                         drift * (1 + summary.slack) + summary.e_sink + keys * floor +
                         e_rounded_sum(summary.keys);
    for (SumRule& column : group.columns) {
      column.total += kept * *g;
      column.bound += share * std::abs(*g++) + keys * kFlush;
    }
  }

  const Case& c;
  const Tensor* kernel_out;
  const DType scaled_q;
  const MatrixProduct matmul;
  const bool narrow_row_sum;
  const NarrowSteps narrow;
  const AttentionMask mask{c};
  const AttentionShape& shape = mask.shape();
  const Tensor& q = c.at("q");
  const Tensor& k = c.at("k");
  const Tensor& v = c.at("v");
  const Tensor* alibi = c.find("alibi_slopes");
  const Tensor* sinks = c.find("sinks");
  const Tensor* grad_out = c.find("grad_out");
  const bool q_is_finite = all_finite(q);
  // Only `CodeScales` changes these four.
  double scale = scale_of(c);
  double unit = unit_roundoff(c.dtype);
  double floor = underflow(c.dtype);
  /// The relative error of q.k times the scale.
  double e_product =
      e_matmul(shape.head_dim) + unit_roundoff(scaled_q) + (narrow.scaled_k ? unit : 0);

  Expected expected;
  /// What is quantised need not have been rounded to the case's dtype.
  Reference& out =
      add_output(expected, "out", is_quantized(c) ? DType::fp32 : c.dtype, attention_out_shape(c));
  Reference& lse = add_output(expected, "lse", DType::fp32, lse_shape(c));
  Reference* grad_q = add_gradient(expected, c, "q");
  Reference* grad_k = add_gradient(expected, c, "k");
  Reference* grad_v = add_gradient(expected, c, "v");
  Reference* grad_bias = add_gradient(expected, c, "bias");
  Reference* grad_sinks = add_gradient(expected, c, "sinks");
  std::optional<WeightDropout> dropout;
  std::optional<Rotation> rotation;
  /// How many scores share one element of the bias.
  const int64_t bias_terms =
      grad_bias == nullptr
          ? 0
          : std::ssize(lse.value) * shape.keys / std::max<int64_t>(std::ssize(grad_bias->value), 1);
};

/// Computes the queries of a group, one at a time.
void attend_plainly(AttentionFrame& frame, HeadGroup& group);

}  // namespace kernfuzz
