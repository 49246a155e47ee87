// The faults of torch.mha in docs/faults-found.md, in plain LibTorch with no harness.
#include <gtest/gtest.h>
#include <torch/nn/modules/activation.h>

namespace {

TEST(LibTorchMultiheadAttention, AnIgnoredEmptyRowGivesNaNWeightGradients) {
  torch::manual_seed(0);
  torch::nn::MultiheadAttention attention(2, 1);
  const torch::Tensor x = torch::randn({1, 2, 2});
  const torch::Tensor padding = torch::tensor({{false}, {true}});
  const torch::Tensor loss = std::get<0>(attention(x, x, x, padding))[0][0].sum();
  loss.backward();
  EXPECT_TRUE(loss.isfinite().item<bool>());
  EXPECT_TRUE(attention->in_proj_weight.grad().isnan().any().item<bool>());
}

TEST(LibTorchMultiheadAttention, AValueThatEqualsItsKeyGetsNoGradient) {
  torch::manual_seed(0);
  torch::nn::MultiheadAttention attention(2, 1);
  for (const float gap : {0.0F, 1e-3F}) {
    const torch::Tensor key = torch::ones({1, 1, 2}).requires_grad_();
    const torch::Tensor value = torch::full({1, 1, 2}, 1 + gap).requires_grad_();
    std::get<0>(attention(torch::zeros({1, 1, 2}), key, value)).sum().backward();
    EXPECT_EQ(value.grad().defined(), gap != 0);
  }
}

}  // namespace
