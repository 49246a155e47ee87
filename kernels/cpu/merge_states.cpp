// Merges the results of attention over several splits of the keys, one token and head at a time.
#include <algorithm>
#include <cmath>

#include "kernels/cpu/arguments.hpp"
#include "kernels/cpu/kernels.hpp"
#include "kernels/cpu/simd.hpp"

namespace kernfuzz::cpu {
namespace {

/// The weights of the parts of one token and head.
class SplitWeights {
 public:
  SplitWeights(const MergeStates& m, Scratch scratch)
      : splits_(m.parts.shape[0]),
        part_lse_(m.part_lse.with_last(0)),
        lses_(scratch.floats(splits_)),
        weights_(scratch.floats(splits_)) {}

  /// Returns the merged LSE.
  float compute(int64_t token, int64_t head) {
    load(part_lse_.line(token, head), splits_, lses_);
    const float top = simd.max(lses_, splits_);
    const float shift = top == kMasked ? 0 : top;
    const float sum = simd.exp_sum(lses_, shift, splits_, weights_);
    // Only an empty row sums to 0; one that holds a NaN sums to NaN.
    if (sum != 0) simd.scale(weights_, 1 / sum, splits_, weights_);
    return shift + std::log(sum);
  }

  bool is_live(int64_t split) const { return lses_[split] != kMasked; }
  float operator[](int64_t split) const { return weights_[split]; }

 private:
  int64_t splits_;
  Tensor part_lse_;
  float* lses_;
  float* weights_;
};

std::array<int64_t, 4> checked_sizes(const MergeStates& m) {
  require(m.parts.rank == 4 && m.part_lse && m.out,
          "merge_states needs 4-D parts, part_lse and out");
  const std::array sizes{m.parts.shape[0], m.parts.shape[1], m.parts.shape[2], m.parts.shape[3]};
  const auto [splits, tokens, heads, width] = sizes;
  require(splits > 0 && width > 0, "parts has no split, or its heads are empty");
  require_like("parts", m.parts, m.parts);
  require_shape("part_lse", m.part_lse, {splits, tokens, heads});
  require_shape("out", m.out, {tokens, heads, width});
  require_shape("lse", m.lse, {tokens, heads});
  return sizes;
}

}  // namespace

void merge_states_forward(const MergeStates& m, Scratch scratch) {
  const auto [splits, tokens, heads, width] = checked_sizes(m);
  SplitWeights weights(m, scratch);
  float* buffer = scratch.floats(width);
  float* merged = scratch.floats(width);
  for (int64_t row = 0; row < tokens * heads; ++row) {
    const int64_t token = row / heads;
    const int64_t head = row % heads;
    const float lse = weights.compute(token, head);
    std::fill_n(merged, width, 0.0F);
    for (int64_t split = 0; split < splits; ++split) {
      if (!weights.is_live(split)) continue;
      const float* part = read(m.parts.line(split, token, head), width, buffer);
      simd.detrend(merged, 0, part, -weights[split], 1, width, merged);
    }
    store(merged, width, m.out.line(token, head));
    if (m.lse) store(&lse, 1, m.lse.line(token).from(head));
  }
}

// grad_parts = w g;  grad_part_lse = w (g . part - sum(w g . part) + grad_lse)
void merge_states_backward(const MergeStates& m, const MergeStatesGradients& grad,
                           Scratch scratch) {
  const auto [splits, tokens, heads, width] = checked_sizes(m);
  require(static_cast<bool>(grad.out), "the backward pass needs grad_out");
  require_like("grad_out", grad.out, m.out);
  require_shape("grad_lse", grad.lse, {tokens, heads});
  require_like("grad_parts", grad.parts, m.parts);
  require_like("grad_part_lse", grad.part_lse, m.part_lse);
  SplitWeights weights(m, scratch);
  float* g_buffer = scratch.floats(width);
  float* buffer = scratch.floats(width);
  float* slopes = scratch.floats(splits);
  for (int64_t row = 0; row < tokens * heads; ++row) {
    const int64_t token = row / heads;
    const int64_t head = row % heads;
    weights.compute(token, head);
    const float* g = read(grad.out.line(token, head), width, g_buffer);
    float level = grad.lse ? -grad.lse.line(token).number(head) : 0;
    for (int64_t split = 0; split < splits; ++split) {
      const Line part = m.parts.line(split, token, head);
      slopes[split] = weights.is_live(split) ? simd.dot(g, read(part, width, buffer), width) : 0;
      level += weights[split] * slopes[split];
      if (!grad.parts) continue;
      simd.scale(g, weights[split], width, buffer);
      store(buffer, width, grad.parts.line(split, token, head));
    }
    for (int64_t split = 0; split < splits; ++split)
      slopes[split] = weights[split] * (slopes[split] - level);
    if (grad.part_lse) store(slopes, splits, grad.part_lse.with_last(0).line(token, head));
  }
}

}  // namespace kernfuzz::cpu
