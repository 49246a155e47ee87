// For a test that calls LibTorch.
#include <algorithm>
#include <cmath>
#include <vector>

// An exported test includes all of LibTorch, which takes longer to compile than this part.
#include "torch/csrc/autograd/autograd.h"
#include "torch/types.h"

// An exported test has its own definitions of these.
using Values = std::vector<double>;

// == values_of
Values values_of(const torch::Tensor& tensor) {
  const torch::Tensor flat = tensor.detach().to(torch::kDouble).contiguous();
  return Values(flat.data_ptr<double>(), flat.data_ptr<double>() + flat.numel());
}

// == grad_of
// To autograd, no gradient means zero.
torch::Tensor grad_of(const torch::Tensor& tensor) {
  return tensor.grad().defined() ? tensor.grad() : torch::zeros_like(tensor);
}

// == backward_from
// An output may depend on none of the inputs whose gradients are wanted.
void backward_from(const std::vector<torch::Tensor>& outputs,
                   const std::vector<torch::Tensor>& gradients) {
  std::vector<torch::Tensor> roots, seeds;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].requires_grad()) continue;
    roots.push_back(outputs[i]);
    seeds.push_back(gradients[i]);
  }
  if (!roots.empty()) torch::autograd::backward(roots, seeds);
}

// == strided
// A copy in this layout, with NaN in its gaps.
torch::Tensor strided(const torch::Tensor& tensor, torch::IntArrayRef strides, int64_t offset) {
  int64_t size = offset + 1;
  for (int64_t dim = 0; dim < tensor.dim(); ++dim) {
    size += std::max<int64_t>(tensor.size(dim) - 1, 0) * strides[dim];
  }
  torch::Tensor memory = tensor.new_full({size}, NAN);
  memory.index_put_({torch::arange(size).as_strided(tensor.sizes(), strides, offset)}, tensor);
  return memory.as_strided(tensor.sizes(), strides, offset);
}
