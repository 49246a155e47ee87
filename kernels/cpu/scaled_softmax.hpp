// The softmax of attention scores that are kept in memory, as in Megatron's fused kernels.
#pragma once

#include "kernels/cpu/kernels.hpp"

namespace kernfuzz::cpu {

struct ScaledSoftmax {
  Tensor x, out;      ///< [..., queries, keys]
  Tensor mask, bias;  ///< Broadcast to x.
  float scale = 1;
  Causal causal = Causal::none;
};

void scaled_softmax_forward(const ScaledSoftmax& s, Scratch scratch);
void scaled_softmax_backward(const ScaledSoftmax& s, const SoftmaxGradients& grad, Scratch scratch);

bool add_scaled_softmax(const char* name, decltype(scaled_softmax_forward)* forward,
                        decltype(scaled_softmax_backward)* backward);

}  // namespace kernfuzz::cpu
