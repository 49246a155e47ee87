// LayerNorm and RMSNorm, with a fused residual and modulation:
//   h = (x + residual - mean) rstd,  y = h weight + bias,  out = y (1 + mod_scale) + mod_shift
// A fused add also stores residual_out = x + residual.
#include <algorithm>

#include "kernels/cpu/arguments.hpp"
#include "kernels/cpu/kernels.hpp"
#include "kernels/cpu/moments.hpp"
#include "kernels/cpu/simd.hpp"

namespace kernfuzz::cpu {
namespace {

int64_t batches_of(const RowNorm& p) {
  const Tensor& modulation = p.mod_scale ? p.mod_scale : p.mod_shift;
  return modulation ? modulation.shape[0] : 1;
}

void check_row_norm(const RowNorm& p) {
  require(p.x.rank == 2 && p.x.width() > 0, "x must be [rows, width], with a width of 1 or more");
  require(static_cast<bool>(p.out), "a norm needs out");
  require(p.eps >= 0, "eps is negative");
  require(p.weight || p.weight_offset == 0, "weight_offset needs a weight");
  require_like("x", p.x, p.x);
  require_like("out", p.out, p.x);
  require_like("residual", p.residual, p.x);
  require_like("residual_out", p.residual_out, p.residual);
  require_shape("mean", p.mean, {p.x.shape[0]});
  require_shape("rstd", p.rstd, {p.x.shape[0]});
  require_shape("weight", p.weight, {p.x.width()});
  require_shape("bias", p.bias, {p.x.width()});
  const int64_t batches = batches_of(p);
  require_shape("mod_scale", p.mod_scale, {batches, p.x.width()});
  require_shape("mod_shift", p.mod_shift, {batches, p.x.width()});
  require(batches == 0 ? p.x.shape[0] == 0 : p.x.shape[0] % batches == 0,
          "the rows of the modulation do not divide those of x");
}

void check_gradients(const RowNorm& p, const RowNormGradients& grad) {
  require(static_cast<bool>(grad.out), "the backward pass needs grad_out");
  require_like("grad_out", grad.out, p.x);
  require_like("grad_residual_out", grad.residual_out, p.residual_out);
  require(
      !p.residual_out || p.residual_out.dtype == p.x.dtype || p.residual_out.dtype == DType::fp32,
      "the backward pass needs a residual_out that is FP32, or of the dtype of x");
  require_like("grad_x", grad.x, p.x);
  require_like("grad_residual", grad.residual, p.residual);
  require_like("grad_weight", grad.weight, p.weight);
  require_like("grad_bias", grad.bias, p.bias);
  require_like("grad_mod_scale", grad.mod_scale, p.mod_scale);
  require_like("grad_mod_shift", grad.mod_shift, p.mod_shift);
}

/// The inputs as FP32 rows, with neutral values for those that are absent.
struct Operands {
  Operands(const RowNorm& norm, Scratch scratch)
      : p(norm),
        n(p.x.width()),
        batches(batches_of(p)),
        batch_rows(p.x.shape[0] / std::max<int64_t>(batches, 1)),
        weight(scratch.copy_or(p.weight, n, 1)),
        bias(scratch.copy_or(p.bias, n, 0)),
        gain(scratch.copy_or({}, n, 1)),
        shift(scratch.zeros(n)),
        x_buffer(scratch.floats(n)),
        residual_buffer(scratch.floats(n)) {
    simd.affine(weight, 0, 1, p.weight_offset, n, weight);
  }

  void load_modulation(int64_t batch) const {
    if (p.mod_scale) simd.affine(read(p.mod_scale.line(batch), n, gain), 0, 1, 1, n, gain);
    if (p.mod_shift) load(p.mod_shift.line(batch), n, shift);
  }

  /// x + residual
  const float* input(int64_t row) const {
    const float* x = read(p.x.line(row), n, x_buffer);
    if (!p.residual) return x;
    simd.add(x, read(p.residual.line(row), n, residual_buffer), n, x_buffer);
    return x_buffer;
  }

  /// The same after the forward pass, which may have overwritten both.
  const float* saved_input(int64_t row) const {
    return p.residual_out ? read(p.residual_out.line(row), n, x_buffer) : input(row);
  }

  const RowNorm& p;
  int64_t n;
  int64_t batches;
  int64_t batch_rows;
  float* weight;
  float* bias;
  float* gain;  ///< 1 + mod_scale, of the current batch entry.
  float* shift;
  float* x_buffer;
  float* residual_buffer;
};

class RowNormBackward {
 public:
  RowNormBackward(const RowNorm& p, NormStats stats, const RowNormGradients& grad, Scratch scratch)
      : in_(p, scratch), stats_(stats), grad_(grad), scratch_(scratch) {}

  void run() const {
    for (int64_t batch = 0; batch < in_.batches; ++batch) {
      in_.load_modulation(batch);
      std::fill_n(scale_sums_, n_, 0.0F);
      std::fill_n(shift_sums_, n_, 0.0F);
      for (int64_t i = 0; i < in_.batch_rows; ++i) add_row(batch * in_.batch_rows + i);
      if (grad_.mod_scale) store(scale_sums_, n_, grad_.mod_scale.line(batch));
      if (grad_.mod_shift) store(shift_sums_, n_, grad_.mod_shift.line(batch));
    }
    store(weight_sums_, grad_.weight);
    store(bias_sums_, grad_.bias);
  }

 private:
  /// From the gradient of out to that of y.
  const float* through_modulation(const float* g) const {
    if (grad_.mod_shift) simd.add(g, shift_sums_, n_, shift_sums_);
    if (grad_.mod_scale) {
      simd.mul_add(h_, in_.weight, in_.bias, n_, y_);
      simd.mul_add(g, y_, scale_sums_, n_, scale_sums_);
    }
    if (!in_.p.mod_scale) return g;
    simd.mul(g, in_.gain, n_, t_);
    return t_;
  }

  /// residual_out passes its gradient straight to x and to the residual.
  void add_skip_gradient(int64_t row, float* sums) const {
    if (grad_.residual_out) simd.add(sums, read(grad_.residual_out.line(row), n_, y_), n_, sums);
  }

  void add_row(int64_t row) const {
    const float rstd = stats_.rstd[row];
    simd.affine(in_.saved_input(row), stats_.mean[row], rstd, 0, n_, h_);
    const float* grad_y = through_modulation(read(grad_.out.line(row), n_, t_));
    if (grad_.bias) simd.add(grad_y, bias_sums_, n_, bias_sums_);
    if (grad_.weight) simd.mul_add(grad_y, h_, weight_sums_, n_, weight_sums_);
    if (!grad_.x && !grad_.residual) return;
    simd.mul(grad_y, in_.weight, n_, t_);
    float* grad_x = grad_.x ? staging(grad_.x.line(row), t_) : t_;
    norm_gradient(t_, h_, n_, in_.p.centred, rstd, grad_x);
    add_skip_gradient(row, grad_x);
    if (grad_.x) store(grad_x, n_, grad_.x.line(row));
    if (grad_.residual) store(grad_x, n_, grad_.residual.line(row));
  }

  Operands in_;
  NormStats stats_;
  const RowNormGradients& grad_;
  Scratch scratch_;
  int64_t n_ = in_.n;
  float* h_ = scratch_.floats(n_);
  float* y_ = scratch_.floats(n_);
  float* t_ = scratch_.floats(n_);  ///< The gradient, on its way from out to h.
  float* weight_sums_ = scratch_.zeros(n_);
  float* bias_sums_ = scratch_.zeros(n_);
  float* scale_sums_ = scratch_.floats(n_);
  float* shift_sums_ = scratch_.floats(n_);
};

}  // namespace

NormStats row_norm_forward(const RowNorm& p, Scratch scratch) {
  check_row_norm(p);
  const Operands in(p, scratch);
  const int64_t n = in.n;
  const NormStats stats{scratch.floats(p.x.shape[0]), scratch.floats(p.x.shape[0])};
  for (int64_t row = 0; row < p.x.shape[0]; ++row) {
    if (row % in.batch_rows == 0) in.load_modulation(row / in.batch_rows);
    const float* x = in.input(row);
    if (p.residual_out) store(x, n, p.residual_out.line(row));
    const auto [mean, rstd] = moments_of(x, n, p.centred, p.eps);
    stats.mean[row] = mean;
    stats.rstd[row] = rstd;
    float* out = staging(p.out.line(row), in.x_buffer);
    simd.normalise(x, mean, rstd, in.weight, in.bias, n, out);
    if (p.mod_scale || p.mod_shift) simd.mul_add(out, in.gain, in.shift, n, out);
    store(out, n, p.out.line(row));
  }
  store(stats.mean, p.mean);
  store(stats.rstd, p.rstd);
  return stats;
}

void row_norm_backward(const RowNorm& p, NormStats stats, const RowNormGradients& grad,
                       Scratch scratch) {
  check_gradients(p, grad);
  RowNormBackward(p, stats, grad, scratch).run();
}

}  // namespace kernfuzz::cpu
