#include "oracles/norm/stages.hpp"

#include "oracles/rounding.hpp"

namespace kernfuzz {
namespace {

Bounded exactly(double value) { return {value, 0, std::abs(value)}; }

/// In FP32.
Bounded plus(Bounded a, Bounded b) {
  const double error = a.error + b.error;
  return {a.value + b.value, error + kUnit * (std::abs(a.value + b.value) + error),
          a.size + b.size};
}

double logistic(double argument) { return 1 / (1 + std::exp(-argument)); }

}  // namespace

NormStages::NormStages(const Case& c, const Precision& precision, const OracleRequest& request,
                       Expected& expected)
    : case_(c),
      expected_(expected),
      mid_(precision.narrow_products ? c.dtype : DType::fp32),
      exp_error_(precision.exp_error),
      grad_gate_(add_gradient(expected, c, "gate")),
      ungated_(gate_ != nullptr ? width_ : 0),
      activated_(has_activation(c) ? width_ : 0),
      results_(width_),
      upstream_(width_) {
  if (has_dropout(c)) dropout_.emplace(c, request, x_.shape, expected);
  check_squares(expected, c, {"gate", "cos", "sin"});
}

Bounded NormStages::rounded(Bounded a) {
  extreme_if(expected_, a.size > largest(mid_), "a product does not fit its dtype");
  a.error += unit_roundoff(mid_) * (std::abs(a.value) + a.error) + underflow(mid_);
  return a;
}

Bounded NormStages::times(Bounded a, Bounded b) {
  return rounded({a.value * b.value,
                  a.error * (std::abs(b.value) + b.error) + std::abs(a.value) * b.error,
                  a.size * b.size});
}

// A kernel may multiply by the sigmoid first, and by the argument after that has underflowed.
Bounded NormStages::times(Bounded a, const Activated& by, Bounded Activated::* part) {
  Bounded product = times(a, by.*part);
  product.error += underflow(mid_) * std::abs(by.argument);
  return product;
}

// s = 1 / (1 + exp(-g)),  s' = s (1 - s);  silu = g s,  silu' = s (1 + g (1 - s))
NormStages::Activated NormStages::activate(double argument, bool is_silu) {
  const double s = logistic(argument);
  const double rest = logistic(-argument);
  const double e_exp = 4 * kUnit * (std::abs(argument) + 2);
  // A coarse sigmoid is (1 + tanh(g / 2)) / 2, whose error does not shrink with s.
  const Bounded sigmoid = rounded({s, s * (rest * e_exp + 8 * kUnit) + exp_error_, s});
  // Kernels subtract s from 1, which cancels for a large g.
  const Bounded complement = rounded({rest, sigmoid.error, 1 + s});
  if (!is_silu) return {sigmoid, times(sigmoid, complement), 0};
  const Bounded g = exactly(argument);
  return {times(g, sigmoid), times(sigmoid, rounded(plus(exactly(1), times(g, complement)))),
          argument};
}

NormStages::Activated NormStages::gate_at(int64_t i) {
  return activate(gate_->values[i], case_.params.gate_activation == 0);
}

// |silu'| < 1.1, and |silu''(t)| <= min(1/2, (2 + |t|) exp(-|t|)).
NormStages::Activated NormStages::silu_of(Bounded y) {
  Activated silu = activate(y.value, true);
  const double nearest = std::max(std::abs(y.value) - y.error, 0.0);
  const double curvature = std::min(0.5, (2 + nearest) * std::exp(-nearest));
  silu.value.error += 1.1 * y.error;
  silu.value.size = y.size;
  silu.slope.error += curvature * y.error;
  silu.slope.size += curvature * y.size;
  return silu;
}

Bounded NormStages::dropout_factor(int64_t i) {
  const double factor = dropout_->factor(i);
  return {factor, (Dropout::kError + unit_roundoff(mid_)) * factor, factor};
}

Bounded NormStages::dropped(int64_t i) {
  const Bounded x = exactly(x_.values[i]);
  return dropout_ ? times(x, dropout_factor(i)) : x;
}

Bounded NormStages::gated_sum(int64_t i, Bounded sum) {
  if (!gate_before_) return sum;
  ungated_[i % width_] = sum;
  const Bounded gated = times(sum, gate_at(i), &Activated::value);
  extreme_if(expected_, gated.size > kMaxSquared, "a sum of squares may not fit FP32");
  return gated;
}

// (a, b) becomes (a cos - b sin, b cos + a sin). The gradient turns in the other direction.
void NormStages::rotate(int64_t row, double direction, std::vector<Bounded>& values) {
  const int64_t pairs = rotated_pairs(case_);
  if (pairs == 0) return;
  const Tensor& cosines = case_.at("cos");
  const Tensor& sines = case_.at("sin");
  const int64_t first = row / (x_.shape[0] / cosines.shape[0]) * pairs;
  const bool interleaved = case_.params.rotary_style != 0;
  for (int64_t pair = 0; pair < pairs; ++pair) {
    Bounded& a = values[interleaved ? 2 * pair : pair];
    Bounded& b = values[interleaved ? 2 * pair + 1 : pair + pairs];
    // A kernel with narrow products may round FP32 tables too.
    const Bounded cos = rounded(exactly(cosines.values[first + pair]));
    const Bounded sin = rounded(exactly(direction * sines.values[first + pair]));
    const Bounded minus_sin{-sin.value, sin.error, sin.size};
    const Bounded turned = plus(times(a, cos), times(b, minus_sin));
    b = plus(times(b, cos), times(a, sin));
    a = turned;
  }
}

void NormStages::finish_row(int64_t row, Reference& out) {
  const int64_t first = row * width_;
  for (int64_t j = 0; grad_out_ != nullptr && j < width_; ++j)
    upstream_[j] = exactly(grad_out_->values[first + j]);
  if (!gate_after_ && activated_.empty() && !case_.has("cos")) return;
  for (int64_t j = 0, i = first; j < width_; ++j, ++i) {
    Bounded y = rounded({out.value[i], out.bound[i], out.size[i]});
    if (gate_after_) y = times(ungated_[j] = y, gate_at(i), &Activated::value);
    if (!activated_.empty()) y = (activated_[j] = silu_of(y)).value;
    results_[j] = y;
  }
  rotate(row, 1, results_);
  for (int64_t j = 0, i = first; j < width_; ++j, ++i) {
    out.value[i] = results_[j].value;
    out.bound[i] = results_[j].error;
    out.size[i] = results_[j].size;
  }
  if (grad_out_ != nullptr) backward(row);
}

void NormStages::backward(int64_t row) {
  rotate(row, -1, upstream_);
  for (int64_t j = 0, i = row * width_; j < width_; ++j, ++i) {
    Bounded& g = upstream_[j] = rounded(upstream_[j]);
    if (!activated_.empty()) g = times(g, activated_[j], &Activated::slope);
    if (!gate_after_) continue;
    const Activated gate = gate_at(i);
    const Bounded to_gate = times(times(g, ungated_[j]), gate, &Activated::slope);
    add_term(*grad_gate_, i, to_gate.value, to_gate.error, to_gate.size);
    g = times(g, gate, &Activated::value);
  }
}

Bounded NormStages::back_to_sum(int64_t i, Bounded gradient) {
  if (!gate_before_) return gradient;
  const Bounded g = rounded(gradient);
  const Activated gate = gate_at(i);
  const Bounded to_gate = times(times(g, ungated_[i % width_]), gate, &Activated::slope);
  add_term(*grad_gate_, i, to_gate.value, to_gate.error, to_gate.size);
  return times(g, gate, &Activated::value);
}

Bounded NormStages::back_to_x(int64_t i, Bounded gradient) {
  return dropout_ ? times(rounded(gradient), dropout_factor(i)) : gradient;
}

std::vector<double> normalised_input(const Case& c) {
  Expected unused;
  NormStages stages(c, {}, {}, unused);
  const Tensor* residual = c.find("residual");
  std::vector<double> values(c.at("x").values.size());
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const double sum = stages.dropped(i).value + (residual != nullptr ? residual->values[i] : 0);
    values[i] = stages.gated_sum(i, exactly(sum)).value;
  }
  return values;
}

}  // namespace kernfuzz
