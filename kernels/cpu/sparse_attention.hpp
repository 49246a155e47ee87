// Attention that visits only the keys that a query may see: those of its band and its chunk, in
// the live blocks of a block mask.
#pragma once

#include "kernels/cpu/kernels.hpp"

namespace kernfuzz::cpu {

struct SparseAttention {
  Attention base;     ///< With no mask, bias, softcap, sinks or pages.
  Tensor block_mask;  ///< [B or 1, H or 1, blocks of queries, blocks of keys]. Dense only.
  int64_t block_rows = 0;
  int64_t block_columns = 0;
  int64_t chunk = 0;          ///< 0 is off.
  bool bottom_right = false;  ///< Where the diagonal lies if there is no causal mask.
};

void sparse_attention_forward(const SparseAttention& p, Scratch scratch);
/// It computes the weights again, so it needs nothing of the forward pass.
void sparse_attention_backward(const SparseAttention& p, const AttentionGradients& grad,
                               Scratch scratch);

/// Makes a kernfuzz target of the two passes, and returns true.
bool add_sparse_attention(const char* name, decltype(sparse_attention_forward)* forward,
                          decltype(sparse_attention_backward)* backward);

}  // namespace kernfuzz::cpu
