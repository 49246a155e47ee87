// Attention with dropout of its weights, and its adapter.
#pragma once

#include "kernels/cpu/kernels.hpp"

namespace kernfuzz::cpu {

/// It takes no softcap, sinks or pages, and writes no LSE.
struct DropoutAttention {
  Attention attention;
  Tensor dropout_mask;  ///< [B,H,Lq,Lk]; packed: [H,T,keys]. Only allowed keys are written.
  float dropout_p = 0;
  uint64_t seed = 0;
};

void dropout_attention_forward(const DropoutAttention& p, Scratch scratch);
void dropout_attention_backward(const DropoutAttention& p, const AttentionGradients& grad,
                                Scratch scratch);

// As in targets.hpp.
bool add_dropout_attention(const char* name, decltype(dropout_attention_forward)* forward,
                           decltype(dropout_attention_backward)* backward);

}  // namespace kernfuzz::cpu
