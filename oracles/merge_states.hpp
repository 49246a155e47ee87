// Merges the attention of each token and head over several splits of its keys:
//   w = softmax(part_lse, over splits),  out = sum(w parts),  lse = log(sum(exp(part_lse)))
// A part whose LSE is -inf is skipped, never multiplied by zero, since it may hold anything.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>
#include "oracles/quantize.hpp"
#include "oracles/rounding.hpp"

namespace kernfuzz {

class MergeOracle {
 public:
  MergeOracle(const Case& c, const Precision& precision)
      : case_(c),
        precision_(precision),
        unit_mid_(unit_roundoff(precision.narrow_products ? c.dtype : DType::fp32)),
        floor_mid_(underflow(precision.narrow_products ? c.dtype : DType::fp32)),
        e_exp_(-std::log1p(-precision.exp_error)) {}

  Expected run() && {
    for (int64_t row = 0; row < rows_; ++row) {
      if (!weigh(row)) continue;
      forward(row);
      if (grad_out_ != nullptr) backward(row);
    }
    check_squares(expected_, case_, {"grad_out", "grad_lse"});
    store(lse_, 1);
    store_or_extreme(expected_, &out_, splits_);
    store_or_extreme(expected_, grad_parts_, 1);
    store_or_extreme(expected_, grad_part_lse_, width_);
    if (is_quantized(case_)) quantize_output(case_, precision_, nullptr, expected_);
    return std::move(expected_);
  }

 private:
  /// Finds the row's live parts and their weights. False if there are none.
  bool weigh(int64_t row) {
    live_.clear();
    scores_.clear();
    for (int64_t part = row; part < splits_ * rows_; part += rows_) {
      if (part_lse_.values[part] == -INFINITY) continue;
      live_.push_back(part);
      scores_.push_back(part_lse_.values[part]);
    }
    if (live_.empty()) {
      for (int64_t d = 0; d < width_; ++d) out_.empty.push_back(row * width_ + d);
      lse_.empty.push_back(row);
      lse_.value[row] = -INFINITY;
      return false;
    }
    const double top = std::ranges::max(scores_);
    for (double& score : scores_) score -= top;
    // A kernel may merge one part at a time, and round the running LSE after each.
    const auto merges = static_cast<double>(live_.size() - 1);
    e_scores_.assign(live_.size(), merges * kUnit * (std::abs(top) + std::log1p(merges) + 4) +
                                       std::max(merges, 1.0) * e_exp_);
    softmax_weights(scores_, top, e_scores_, e_sum(), weights_);
    extreme_if(expected_, !std::isfinite(weights_.lse), "the LSE of a part is NaN or +inf");
    return true;
  }

  double e_sum() const { return chain(std::ssize(live_)); }

  /// The error of weight j as a factor of a product, which may be rounded to the dtype, as may it.
  double e_factor(size_t j) const {
    return weights_.e_w[j] + (2 * unit_mid_ + e_sum()) * (weights_.w[j] + weights_.e_w[j]) +
           floor_mid_;
  }

  void forward(int64_t row) {
    add_term(lse_, row, weights_.lse, weights_.e_lse, std::abs(weights_.lse) + 1);
    for (size_t j = 0; j < live_.size(); ++j) {
      for (int64_t d = 0; d < width_; ++d) {
        const double value = parts_.values[live_[j] * width_ + d];
        extreme_if(expected_, !(std::abs(value) <= kMaxSquared),
                   "a part is not finite, or its products may not fit FP32");
        add_term(out_, row * width_ + d, weights_.w[j] * value,
                 e_factor(j) * std::abs(value) + floor_mid_, weights_.w[j] * std::abs(value));
      }
    }
  }

  // grad_parts = w grad_out;  grad_part_lse = w (grad_out . part - grad_out . out + grad_lse)
  void backward(int64_t row) {
    const float* g = &grad_out_->values[row * width_];
    const double through_lse = grad_lse_ != nullptr ? grad_lse_->values[row] : 0;
    const double e_dot = chain(width_) + unit_mid_;
    const double floor_dot = static_cast<double>(width_) * floor_mid_;
    // A kernel may take grad_out . out from the output that it stored.
    const double unit = unit_roundoff(case_.dtype);
    double delta = 0;
    double e_delta = floor_dot;
    double delta_size = 0;
    for (int64_t d = 0, i = row * width_; d < width_; ++d, ++i) {
      delta += g[d] * out_.value[i];
      delta_size += std::abs(g[d]) * out_.size[i];
      e_delta += std::abs(g[d]) * (out_.bound[i] * (1 + unit) + unit * std::abs(out_.value[i]) +
                                   e_dot * out_.size[i] + underflow(case_.dtype));
    }
    for (size_t j = 0; j < live_.size(); ++j) {
      const double w = weights_.w[j];
      double dw = 0;
      double dw_size = 0;
      for (int64_t d = 0, i = live_[j] * width_; d < width_; ++d, ++i) {
        add_term(*grad_parts_, i, w * g[d], e_factor(j) * std::abs(g[d]), w * std::abs(g[d]));
        dw += static_cast<double>(g[d]) * parts_.values[i];
        dw_size += std::abs(static_cast<double>(g[d]) * parts_.values[i]);
      }
      const double inner = dw - delta + through_lse;
      const double size = dw_size + delta_size + std::abs(through_lse);
      const double e_inner = e_dot * dw_size + floor_dot + e_delta + e_sum() * size;
      add_term(*grad_part_lse_, live_[j], w * inner,
               e_factor(j) * std::abs(inner) + (w + e_factor(j)) * e_inner, w * size);
    }
  }

  const Case& case_;
  const Precision& precision_;
  const Tensor& parts_ = case_.at("parts");
  const Tensor& part_lse_ = case_.at("part_lse");
  const Tensor* grad_out_ = case_.find("grad_out");
  const Tensor* grad_lse_ = case_.find("grad_lse");
  const int64_t splits_ = parts_.shape[0];
  const int64_t rows_ = parts_.shape[1] * parts_.shape[2];
  const int64_t width_ = parts_.shape[3];
  double unit_mid_;
  double floor_mid_;
  double e_exp_;  ///< The error of a coarse exponential, as one of its argument.

  Expected expected_;
  Reference& out_ = add_output(expected_, "out", is_quantized(case_) ? DType::fp32 : case_.dtype,
                               {parts_.shape[1], parts_.shape[2], width_});
  Reference& lse_ = add_output(expected_, "lse", DType::fp32, {parts_.shape[1], parts_.shape[2]});
  Reference* grad_parts_ = add_gradient(expected_, case_, "parts");
  Reference* grad_part_lse_ = add_gradient(expected_, case_, "part_lse");

  // Of the current row.
  std::vector<int64_t> live_;   ///< Flat indices in `part_lse`.
  std::vector<double> scores_;  ///< Less the greatest.
  std::vector<double> e_scores_;
  Weights weights_;
};

inline Expected merge_states_oracle(const Case& c, const Precision& precision,
                                    const OracleRequest& /*request*/) {
  return MergeOracle(c, precision).run();
}

}  // namespace kernfuzz
