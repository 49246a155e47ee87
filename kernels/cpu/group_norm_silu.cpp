// out = silu(group_norm(x))
#include <algorithm>

#include "kernels/cpu/activation.hpp"
#include "kernels/cpu/arguments.hpp"
#include "kernels/cpu/stages.hpp"

namespace kernfuzz::cpu {

StagedState group_norm_silu_forward(const GroupNorm& p, Scratch scratch) {
  require_like("out", p.out, p.x);
  const int64_t count = p.x.count();
  StagedState state{{}, nullptr, nullptr, scratch.floats(count)};
  GroupNorm inner = p;
  inner.out = contiguous_like(state.result, p.x);
  state.stats = group_norm_forward(inner, scratch);
  float* out = scratch.floats(count);
  std::transform(state.result, state.result + count, out, silu);
  store(out, p.out);
  return state;
}

void group_norm_silu_backward(const GroupNorm& p, const StagedState& state,
                              const GroupNormGradients& grad, Scratch scratch) {
  require_like("grad_out", grad.out, p.x);
  const int64_t count = p.x.count();
  float* upstream = scratch.copy_or(grad.out, count, 0);
  for (int64_t i = 0; i < count; ++i) upstream[i] *= silu_slope(state.result[i]);
  GroupNormGradients inner = grad;
  inner.out = contiguous_like(upstream, p.x);
  group_norm_backward(p, state.stats, inner, scratch);
}

}  // namespace kernfuzz::cpu
