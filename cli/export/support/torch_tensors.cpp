// For a test that calls LibTorch.
#include <algorithm>
#include <cmath>
#include <vector>

// An exported test includes all of LibTorch, which takes longer to compile than this part.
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
