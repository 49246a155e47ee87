// Masked softmax and log-softmax of scale x + bias. A masked entry is 0, or -inf as a logarithm,
// and has no gradient.
#include <algorithm>

#include "oracles/rounding.hpp"
#include "oracles/softmax.hpp"

namespace kernfuzz {
namespace {

/// The live entries of one row.
struct Row {
  std::vector<int64_t> elements;
  std::vector<double> logits;  ///< Less the greatest.
  std::vector<double> e_logits;
  double top = 0;
  double e_sum = 0;
  double e_exp = 0;  ///< The error of a coarse exponential, as one of its argument.
  Weights weights;
};

void forward(const Row& row, Reference& out) {
  for (size_t j = 0; j < row.elements.size(); ++j) {
    add_term(out, row.elements[j], row.weights.w[j], row.weights.e_w[j], row.weights.w[j]);
  }
}

void log_forward(const Row& row, Reference& out) {
  // The greatest logit has weight 1 / sum. The LSE is no use here: a huge logit swallows log(sum).
  const double log_sum = -std::log(std::ranges::max(row.weights.w));
  for (size_t j = 0; j < row.elements.size(); ++j) {
    const double value = row.logits[j] - log_sum;
    add_term(out, row.elements[j], value, row.e_logits[j] + row.weights.e_lse, std::abs(value) + 1);
  }
}

// grad_x = w (g - sum(w g)), where w is the stored output, rounding and all. With narrow products
// it is t - w sum(t), where t is w g in the dtype.
void backward(const Row& row, const Tensor& grad_out, bool narrow_products, Reference& grad_x) {
  const double unit = unit_roundoff(grad_out.dtype);
  const auto e_stored = [&](size_t j) {
    return row.weights.e_w[j] * (1 + unit) + unit * row.weights.w[j] + underflow(grad_out.dtype);
  };
  const auto e_product = [&](size_t j, double g) {
    if (!narrow_products) return 0.0;
    return unit * (row.weights.w[j] + e_stored(j)) * std::abs(g) + underflow(grad_out.dtype);
  };
  double dot = 0;
  double e_dot = 0;
  double size = 0;
  for (size_t j = 0; j < row.elements.size(); ++j) {
    const double g = grad_out.values[row.elements[j]];
    dot += row.weights.w[j] * g;
    size += row.weights.w[j] * std::abs(g);
    e_dot += (e_stored(j) * std::abs(g) + e_product(j, g)) * (1 + row.e_sum) + kFlush;
  }
  e_dot += row.e_sum * size;
  for (size_t j = 0; j < row.elements.size(); ++j) {
    const double g = grad_out.values[row.elements[j]];
    const double w = row.weights.w[j];
    const double e_inner = e_dot + 4 * kUnit * (std::abs(g) + size);
    add_term(grad_x, row.elements[j], w * (g - dot),
             e_stored(j) * std::abs(g - dot) + (w + e_stored(j)) * e_inner + e_product(j, g),
             w * (std::abs(g) + size));
  }
}

// grad_x = g - exp(out) sum(g), where out is the stored output.
void log_backward(const Row& row, const Tensor& grad_out, const Reference& out, Reference& grad_x) {
  const double unit = unit_roundoff(out.dtype);
  double total = 0;
  double size = 0;
  for (const int64_t i : row.elements) {
    total += grad_out.values[i];
    size += std::abs(grad_out.values[i]);
  }
  for (size_t j = 0; j < row.elements.size(); ++j) {
    const int64_t i = row.elements[j];
    const double e_out = out.bound[i] * (1 + unit) + (unit + 4 * kUnit) * std::abs(out.value[i]) +
                         4 * kUnit + row.e_exp + underflow(out.dtype);
    const double g = grad_out.values[i];
    const double w = row.weights.w[j];
    const double w_high = std::min(std::exp(out.value[i] + e_out), kUnbounded) + kFlush;
    add_term(grad_x, i, g - w * total,
             (w_high - w) * std::abs(total) + w_high * row.e_sum * size + 2 * kUnit * std::abs(g),
             std::abs(g) + w * size);
  }
}

/// logit = scale x + bias
class Logits {
 public:
  Logits(const Case& c, const Precision& precision)
      : x_(c.at("x")),
        scale_(c.params.scale.value_or(1)),
        dtype_(precision.narrow_scores ? c.dtype : DType::fp32) {
    const Tensor* bias = c.find("bias");
    if (bias == nullptr) return;
    bias_.resize(x_.values.size());
    for_each_position(x_.shape, broadcast_strides(bias->shape, x_.shape.size()),
                      [&](int64_t i, int64_t entry) { bias_[i] = bias->values[entry]; });
  }

  bool are_given() const { return scale_ == 1 && bias_.empty(); }
  double limit() const { return largest(dtype_); }

  double value(int64_t i) const { return scale_ * x_.values[i] + (bias_.empty() ? 0 : bias_[i]); }
  /// Of the product and of the sum, which may cancel.
  double error(int64_t i) const {
    return unit_roundoff(dtype_) * (2 * std::abs(scale_ * x_.values[i]) + std::abs(value(i))) +
           2 * underflow(dtype_);
  }

  /// Turns the gradients of the logits into those of x.
  void scale_gradient(Reference& grad_x) const {
    for (size_t i = 0; scale_ != 1 && i < grad_x.value.size(); ++i) {
      const double high = std::abs(grad_x.value[i]) + grad_x.bound[i];
      grad_x.bound[i] =
          scale_ * (grad_x.bound[i] + unit_roundoff(dtype_) * high + underflow(dtype_));
      grad_x.value[i] *= scale_;
      grad_x.size[i] *= scale_;
    }
  }

 private:
  const Tensor& x_;
  double scale_;
  DType dtype_;  ///< In which a logit is kept.
  std::vector<float> bias_;
};

void gather(const Logits& logits, const std::vector<bool>& live, const Rows& rows, int64_t r,
            Row& row) {
  row.elements.clear();
  row.logits.clear();
  for (int64_t j = 0; j < rows.width; ++j) {
    const int64_t i = rows.at(r, j);
    if (!live[i]) continue;
    row.elements.push_back(i);
    row.logits.push_back(logits.value(i));
  }
  if (row.elements.empty()) return;
  row.top = std::ranges::max(row.logits);
  for (double& logit : row.logits) logit -= row.top;
  row.e_logits.assign(row.logits.size(), row.e_exp);
  for (size_t j = 0; !logits.are_given() && j < row.elements.size(); ++j)
    row.e_logits[j] += logits.error(row.elements[j]);
  softmax_weights(row.logits, row.top, row.e_logits, row.e_sum, row.weights);
}

/// A low logit that overflows has the weight 0 all the same, but not the same logarithm.
bool may_overflow(const Logits& logits, const Row& row, bool log) {
  if (logits.are_given()) return false;
  const double least = row.top + (log ? std::ranges::min(row.logits) : 0);
  return std::max(row.top, -least) > logits.limit();
}

}  // namespace

size_t softmax_dim(const Case& c) {
  return c.params.axis + (c.params.axis < 0 ? std::ssize(c.at("x").shape) : 0);
}

Rows softmax_rows(const Case& c) {
  const std::span<const int64_t> shape = c.at("x").shape;
  const size_t dim = softmax_dim(c);
  const int64_t step = element_count(shape.subspan(dim + 1));
  return {element_count(shape.first(dim)) * step, shape[dim], step};
}

int64_t causal_keys(const Case& c, int64_t row) {
  const Shape& shape = c.at("x").shape;
  const int64_t keys = shape.back();
  if (c.params.causal == Causal::none) return keys;
  const int64_t queries = shape[shape.size() - 2];
  const int64_t own =
      row % queries + (c.params.causal == Causal::bottom_right ? keys - queries : 0);
  return std::clamp<int64_t>(own + 1, 0, keys);
}

std::vector<bool> unmasked_logits(const Case& c) {
  const Tensor& x = c.at("x");
  std::vector<bool> unmasked(x.values.size(), true);
  if (const Tensor* mask = c.find("mask")) {
    for_each_position(x.shape, broadcast_strides(mask->shape, x.shape.size()),
                      [&](int64_t i, int64_t entry) { unmasked[i] = mask->values[entry] != 0; });
  }
  if (const Tensor* bias = c.find("bias")) {
    for_each_position(x.shape, broadcast_strides(bias->shape, x.shape.size()),
                      [&](int64_t i, int64_t entry) {
                        if (bias->values[entry] == -INFINITY) unmasked[i] = false;
                      });
  }
  for (int64_t i = 0; c.params.causal != Causal::none && i < std::ssize(unmasked); ++i) {
    const int64_t keys = x.shape.back();
    if (i % keys >= causal_keys(c, i / keys)) unmasked[i] = false;
  }
  return unmasked;
}

std::vector<bool> live_logits(const Case& c) {
  const std::vector<float>& x = c.at("x").values;
  std::vector<bool> live = unmasked_logits(c);
  for (size_t i = 0; i < live.size(); ++i) live[i] = live[i] && x[i] != -INFINITY;
  return live;
}

Expected softmax_oracle(const Case& c, const Precision& precision,
                        const OracleRequest& /*request*/) {
  const Tensor& x = c.at("x");
  const Logits logits(c, precision);
  const Rows rows = softmax_rows(c);
  const std::vector<bool> live = live_logits(c);
  const std::vector<bool> unmasked = unmasked_logits(c);
  Expected expected;
  Reference& out = add_output(expected, "out", c.dtype, x.shape);
  Reference* grad_x = add_gradient(expected, c, "x");

  // Along an inner axis the vector lanes hold different rows, so each row is one chain.
  Row row{.e_sum = tree(rows.width, rows.step == 1 ? precision.lanes : 1),
          .e_exp = -std::log1p(-precision.exp_error)};
  for (int64_t r = 0; r < rows.count; ++r) {
    gather(logits, live, rows, r, row);
    if (row.elements.empty()) {
      for (int64_t j = 0; j < rows.width; ++j) {
        out.empty.push_back(rows.at(r, j));
        // Only a mask says that a row is padding; otherwise its softmax is 0/0.
        extreme_if(expected, unmasked[rows.at(r, j)], "every logit of a row is -inf");
      }
      continue;
    }
    extreme_if(expected, !std::isfinite(row.weights.lse), "a logit is not finite");
    extreme_if(expected, may_overflow(logits, row, c.params.log),
               "scale x + bias does not fit its dtype");
    if (c.params.log) {
      log_forward(row, out);
      if (grad_x != nullptr) log_backward(row, c.at("grad_out"), out, *grad_x);
      continue;
    }
    forward(row, out);
    if (grad_x != nullptr) backward(row, c.at("grad_out"), precision.narrow_products, *grad_x);
    const double slack = unit_roundoff(c.dtype) + row.e_sum + std::expm1(2 * row.e_exp) +
                         lse_slack(row.weights.lse, row.top, rows.width) +
                         static_cast<double>(rows.width) * underflow(c.dtype);
    out.sums.push_back({rows.at(r, 0), rows.width, rows.step, 1, slack});
  }

  // The logarithm for a mask-like logit may round to -inf, which is as good.
  store(out, 1);
  for (size_t i = 0; c.params.log && i < live.size(); ++i) {
    if (!live[i]) out.value[i] = -INFINITY;
  }
  check_squares(expected, c, {"grad_out"});
  if (grad_x != nullptr) logits.scale_gradient(*grad_x);
  store_or_extreme(expected, grad_x, 1);
  return expected;
}

}  // namespace kernfuzz
