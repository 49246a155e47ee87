// The plugin calls this, and exported tests of torch.mha hold a copy of what follows the `==` line.
#pragma once

#include <torch/nn/modules/activation.h>

// == identity_attention
// With identity projections, the module computes plain attention.
inline torch::nn::MultiheadAttention identity_attention(int64_t width, int64_t heads) {
  torch::nn::MultiheadAttention module(width, heads);
  const torch::NoGradGuard no_grad;
  module->in_proj_weight.copy_(torch::eye(width).repeat({3, 1}));
  module->in_proj_bias.zero_();
  module->out_proj->weight.copy_(torch::eye(width));
  module->out_proj->bias.zero_();
  return module;
}
