// Dropout, a gate, SiLU and a rotation around the row norm, which is given FP32 throughout.
#include <algorithm>

#include "kernels/cpu/activation.hpp"
#include "kernels/cpu/arguments.hpp"
#include "kernels/cpu/dropout.hpp"
#include "kernels/cpu/simd.hpp"
#include "kernels/cpu/stages.hpp"

namespace kernfuzz::cpu {
namespace {

void check_stages(const StagedNorm& p) {
  const Tensor& x = p.norm.x;
  require(x.rank == 2, "x must be [rows, width]");
  require(p.dropout_p >= 0 && p.dropout_p < 1, "dropout_p must be at least 0 and below 1");
  require_like("x", x, x);
  require_like("out", p.norm.out, x);
  require_like("residual", p.norm.residual, x);
  require_like("residual_out", p.norm.residual_out, p.norm.residual);
  require_like("gate", p.gate, x);
  require_shape("dropout_mask", p.dropout_mask, {x.shape[0], x.width()}, Holds::booleans);
  require(!p.cos == !p.sin, "a rotation needs both cos and sin");
  if (!p.cos) return;
  require(p.cos.rank == 2 && 2 * p.cos.width() <= x.width(), "cos must be [tokens, pairs]");
  require_like("cos", p.cos, p.cos);
  require_like("sin", p.sin, p.cos);
  const int64_t tokens = p.cos.shape[0];
  require(tokens == 0 ? x.shape[0] == 0 : x.shape[0] % tokens == 0,
          "the rows of cos do not divide those of x");
}

RowNorm inner_norm(const StagedNorm& p, const StagedState& state) {
  RowNorm inner = p.norm;
  inner.x = contiguous_like(state.input, p.norm.x);
  inner.out = contiguous_like(state.result, p.norm.x);
  inner.residual = inner.residual_out = {};
  return inner;
}

void apply_dropout(const StagedNorm& p, uint64_t seed, const Tensor& mask, float* values) {
  const int64_t n = p.norm.x.width();
  for (int64_t row = 0; p.dropout_p > 0 && row < p.norm.x.shape[0]; ++row) {
    for (int64_t j = 0; j < n; ++j) {
      const float factor = dropout_factor(p.dropout_p, seed, row * n + j);
      values[row * n + j] *= factor;
      if (mask) *mask.line(row).from(j).data = factor != 0 ? std::byte{1} : std::byte{0};
    }
  }
}

class Gate {
 public:
  Gate(const StagedNorm& p, Scratch scratch)
      : count_(p.gate ? p.gate.count() : 0),
        is_sigmoid_(p.sigmoid_gate),
        gate_(scratch.copy_or(p.gate, count_, 0)) {}

  void apply(float* values) const {
    for (int64_t i = 0; i < count_; ++i)
      values[i] *= is_sigmoid_ ? sigmoid(gate_[i]) : silu(gate_[i]);
  }

  /// `gradient` is that of the product, and becomes that of `ungated`.
  void backward(const float* ungated, float* gradient, const Tensor& grad_gate,
                Scratch scratch) const {
    float* own = scratch.floats(count_);
    for (int64_t i = 0; i < count_; ++i) {
      const float slope = is_sigmoid_ ? sigmoid_slope(gate_[i]) : silu_slope(gate_[i]);
      own[i] = gradient[i] * ungated[i] * slope;
    }
    store(own, grad_gate);
    apply(gradient);
  }

 private:
  int64_t count_;
  bool is_sigmoid_;
  const float* gate_;
};

/// `direction` is 1, or -1 for the inverse.
void rotate_rows(const StagedNorm& p, float direction, float* values, Scratch scratch) {
  if (!p.cos) return;
  const float* cos = scratch.copy_or(p.cos, p.cos.count(), 0);
  const float* sin = scratch.copy_or(p.sin, p.sin.count(), 0);
  const int64_t rows = p.norm.x.shape[0];
  const int64_t tokens = p.cos.shape[0];
  const int64_t pairs = p.cos.width();
  const int64_t step = p.interleaved ? 2 : 1;
  const int64_t partner = p.interleaved ? 1 : pairs;
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t token = row / (rows / tokens);
    for (int64_t i = 0; i < pairs; ++i) {
      float* pair = values + row * p.norm.x.width() + i * step;
      const float c = cos[token * pairs + i];
      const float s = direction * sin[token * pairs + i];
      const float first = pair[0];
      pair[0] = first * c - pair[partner] * s;
      pair[partner] = pair[partner] * c + first * s;
    }
  }
}

float* copy_of(const float* values, int64_t count, Scratch scratch) {
  float* copy = scratch.floats(count);
  std::copy_n(values, count, copy);
  return copy;
}

}  // namespace

StagedState staged_norm_forward(const StagedNorm& p, Scratch scratch) {
  check_stages(p);
  const int64_t count = p.norm.x.count();
  const Gate gate(p, scratch);
  float* sum = scratch.copy_or(p.norm.x, count, 0);
  apply_dropout(p, p.seed, p.dropout_mask, sum);
  if (p.norm.residual) simd.add(sum, scratch.copy_or(p.norm.residual, count, 0), count, sum);
  store(sum, p.norm.residual_out);
  StagedState state{{}, sum, copy_of(sum, count, scratch), scratch.floats(count)};
  if (p.gate_first) gate.apply(state.input);
  state.stats = row_norm_forward(inner_norm(p, state), scratch);
  float* out = copy_of(state.result, count, scratch);
  if (!p.gate_first) gate.apply(out);
  if (p.silu) std::transform(out, out + count, out, silu);
  rotate_rows(p, 1, out, scratch);
  store(out, p.norm.out);
  return state;
}

void staged_norm_backward(const StagedNorm& p, const StagedState& state,
                          const RowNormGradients& grad, const Tensor& grad_gate, Scratch scratch) {
  const Tensor& x = p.norm.x;
  require_like("grad_out", grad.out, x);
  require_like("grad_residual_out", grad.residual_out, p.norm.residual_out);
  const int64_t count = x.count();
  const Gate gate(p, scratch);
  float* upstream = scratch.copy_or(grad.out, count, 0);
  rotate_rows(p, -1, upstream, scratch);
  if (p.silu) {
    float* argument = copy_of(state.result, count, scratch);
    if (!p.gate_first) gate.apply(argument);
    for (int64_t i = 0; i < count; ++i) upstream[i] *= silu_slope(argument[i]);
  }
  if (!p.gate_first) gate.backward(state.result, upstream, grad_gate, scratch);

  float* gradient = scratch.floats(count);
  RowNormGradients inner = grad;
  inner.out = contiguous_like(upstream, x);
  inner.x = contiguous_like(gradient, x);
  inner.residual = inner.residual_out = {};
  row_norm_backward(inner_norm(p, state), state.stats, inner, scratch);

  if (p.gate_first) gate.backward(state.sum, gradient, grad_gate, scratch);
  if (grad.residual_out)
    simd.add(gradient, scratch.copy_or(grad.residual_out, count, 0), count, gradient);
  store(gradient, grad.residual);
  apply_dropout(p, p.seed, {}, gradient);
  store(gradient, grad.x);
}

}  // namespace kernfuzz::cpu
