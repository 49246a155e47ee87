// GroupNorm. Each group is gathered channel by channel, so every layout adds in the same order.
#include "kernels/cpu/arguments.hpp"
#include "kernels/cpu/kernels.hpp"
#include "kernels/cpu/moments.hpp"
#include "kernels/cpu/simd.hpp"

namespace kernfuzz::cpu {
namespace {

void check_group_norm(const GroupNorm& p) {
  require(p.x.rank >= 2 && p.x.count(1) > 0, "x must be [N,C,...], in which only N may be 0");
  require(static_cast<bool>(p.out), "a norm needs out");
  require(p.groups > 0, "there must be at least one group");
  require(p.x.shape[1] % p.groups == 0, "groups does not divide the channels");
  require(p.eps >= 0, "eps is negative");
  require_like("x", p.x, p.x);
  require_like("out", p.out, p.x);
  require_shape("weight", p.weight, {p.x.shape[1]});
  require_shape("bias", p.bias, {p.x.shape[1]});
  require_shape("mean", p.mean, {p.x.shape[0], p.groups});
  require_shape("rstd", p.rstd, {p.x.shape[0], p.groups});
}

/// The groups of all samples, numbered in row-major order.
struct Groups {
  explicit Groups(const GroupNorm& p)
      : per_sample(p.groups),
        count(p.x.shape[0] * per_sample),
        channels(p.x.shape[1] / per_sample),
        positions(p.x.count(2)),
        size(channels * positions) {}

  int64_t first_channel(int64_t group) const { return group % per_sample * channels; }
  Tensor part(const Tensor& tensor, int64_t group) const {
    return tensor.slice(0, group / per_sample, 1).slice(1, first_channel(group), channels);
  }

  int64_t per_sample;
  int64_t count;
  int64_t channels;
  int64_t positions;
  int64_t size;
};

}  // namespace

NormStats group_norm_forward(const GroupNorm& p, Scratch scratch) {
  check_group_norm(p);
  const Groups groups(p);
  const int64_t n = groups.positions;
  const float* weight = scratch.copy_or(p.weight, p.x.shape[1], 1);
  const float* bias = scratch.copy_or(p.bias, p.x.shape[1], 0);
  float* buffer = scratch.floats(groups.size);
  const NormStats stats{scratch.floats(groups.count), scratch.floats(groups.count)};
  for (int64_t group = 0; group < groups.count; ++group) {
    const float* x = read(groups.part(p.x, group), buffer);
    const auto [mean, rstd] = moments_of(x, groups.size, true, p.eps);
    stats.mean[group] = mean;
    stats.rstd[group] = rstd;
    float* out = staging(groups.part(p.out, group), buffer);
    for (int64_t c = 0; c < groups.channels; ++c) {
      const int64_t channel = groups.first_channel(group) + c;
      simd.affine(x + c * n, mean, rstd * weight[channel], bias[channel], n, out + c * n);
    }
    store(out, groups.part(p.out, group));
  }
  store(stats.mean, p.mean);
  store(stats.rstd, p.rstd);
  return stats;
}

void group_norm_backward(const GroupNorm& p, NormStats stats, const GroupNormGradients& grad,
                         Scratch scratch) {
  require(static_cast<bool>(grad.out), "the backward pass needs grad_out");
  require_like("grad_out", grad.out, p.x);
  require_like("grad_x", grad.x, p.x);
  require_like("grad_weight", grad.weight, p.weight);
  require_like("grad_bias", grad.bias, p.bias);
  const Groups groups(p);
  const int64_t n = groups.positions;
  const float* weight = scratch.copy_or(p.weight, p.x.shape[1], 1);
  float* weight_sums = scratch.zeros(p.x.shape[1]);
  float* bias_sums = scratch.zeros(p.x.shape[1]);
  float* h = scratch.floats(groups.size);
  float* t = scratch.floats(groups.size);
  for (int64_t group = 0; group < groups.count; ++group) {
    const float rstd = stats.rstd[group];
    simd.affine(read(groups.part(p.x, group), h), stats.mean[group], rstd, 0, groups.size, h);
    const float* g = read(groups.part(grad.out, group), t);
    for (int64_t c = 0; c < groups.channels; ++c) {
      const int64_t channel = groups.first_channel(group) + c;
      weight_sums[channel] += simd.dot(g + c * n, h + c * n, n);
      bias_sums[channel] += simd.sum(g + c * n, n);
      simd.scale(g + c * n, weight[channel], n, t + c * n);
    }
    if (!grad.x) continue;
    float* grad_x = staging(groups.part(grad.x, group), t);
    norm_gradient(t, h, groups.size, true, rstd, grad_x);
    store(grad_x, groups.part(grad.x, group));
  }
  store(weight_sums, grad.weight);
  store(bias_sums, grad.bias);
}

}  // namespace kernfuzz::cpu
