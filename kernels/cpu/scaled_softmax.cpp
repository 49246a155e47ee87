// out = softmax(scale x + bias), over the keys that the masks leave
#include "kernels/cpu/scaled_softmax.hpp"

#include <algorithm>

#include "kernels/cpu/arguments.hpp"
#include "kernels/cpu/simd.hpp"

namespace kernfuzz::cpu {
namespace {

void check_scaled_softmax(const ScaledSoftmax& s) {
  require(s.x && s.out && s.x.width() > 0, "softmax needs x and out, with at least one key");
  require(s.causal == Causal::none || s.x.rank > 1, "a causal mask needs queries and keys");
  require_like("out", s.out, s.x);
  require_broadcast("mask", s.mask, s.x, Holds::booleans);
  require_broadcast("bias", s.bias, s.x, Holds::floats);
}

/// Those past them are neither read nor given a weight.
int64_t visible_keys(const ScaledSoftmax& s, int64_t row) {
  const int64_t keys = s.x.width();
  if (s.causal == Causal::none) return keys;
  const int64_t queries = s.x.shape[s.x.rank - 2];
  const int64_t shift = s.causal == Causal::bottom_right ? keys - queries : 0;
  return std::clamp<int64_t>(row % queries + shift + 1, 0, keys);
}

}  // namespace

void scaled_softmax_forward(const ScaledSoftmax& s, Scratch scratch) {
  check_scaled_softmax(s);
  const int64_t keys = s.x.width();
  const Tensor mask = s.mask.broadcast_to(s.x);
  const Tensor bias = s.bias.broadcast_to(s.x);
  float* scores = scratch.floats(keys);
  float* biases = scratch.floats(keys);
  for (int64_t row = 0; row < s.x.count() / keys; ++row) {
    const int64_t n = visible_keys(s, row);
    load(s.x.row(row), n, scores);
    simd.scale(scores, s.scale, n, scores);
    if (bias) simd.add_bias(read(bias.row(row), n, biases), n, scores);
    if (mask) apply_mask(mask.row(row), n, scores);
    const float top = simd.max(scores, n);
    const float sum = simd.exp_sum(scores, top == kMasked ? 0 : top, n, scores);
    simd.scale(scores, sum == 0 ? 0 : 1 / sum, n, scores);
    store(scores, n, s.out.row(row));
    fill(0, keys - n, s.out.row(row).from(n));
  }
}

// grad_x = scale out (g - sum(out g))
void scaled_softmax_backward(const ScaledSoftmax& s, const SoftmaxGradients& grad,
                             Scratch scratch) {
  require(static_cast<bool>(grad.out), "the backward pass needs grad_out");
  require_like("grad_out", grad.out, s.x);
  require_like("grad_x", grad.x, s.x);
  const int64_t keys = s.x.width();
  float* weights = scratch.floats(keys);
  float* g = scratch.floats(keys);
  for (int64_t row = 0; grad.x && row < s.x.count() / keys; ++row) {
    const int64_t seen = visible_keys(s, row);
    load(s.out.row(row), seen, weights);
    load(grad.out.row(row), seen, g);
    simd.centred_mul(g, simd.dot(weights, g, seen), weights, seen, g);
    simd.scale(g, s.scale, seen, g);
    store(g, seen, grad.x.row(row));
    fill(0, keys - seen, grad.x.row(row).from(seen));
  }
}

}  // namespace kernfuzz::cpu
