// Between the harness's tensors and LibTorch's.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <kernfuzz/target.hpp>
#include <map>
#include <optional>
#include <string>

namespace kernfuzz::libtorch {

/// One call, with its inputs as LibTorch tensors that share their memory and strides.
class TorchCall {
 public:
  explicit TorchCall(const KernelCall& call) : call_(call) {}

  const KernelCall* operator->() const { return &call_; }
  at::Device device() const;
  /// Undefined if the case has no such tensor. It requires a gradient if that is wanted.
  at::Tensor operator[](const char* name);

  /// Stores `out`, runs the backward pass if there is one, and stores the inputs' gradients.
  void finish(const at::Tensor& out);
  void report(const std::string& name, const at::Tensor& tensor) const;

 private:
  KernelCall call_;
  std::map<std::string, at::Tensor> inputs_;
};

/// Each holds the members of a JSON object, without its braces.
struct Declarations {
  std::string on_cpu;
  std::string on_gpu = on_cpu;  ///< Used only in a build against a LibTorch that has CUDA.
};

class TorchSnippet;

/// An error that LibTorch raises is a refusal, unless it is CUDA's. `writer` writes the call that
/// `kernel` makes, for an exported test.
bool add_torch_target(const std::string& name, const Declarations& declarations,
                      const std::function<void(TorchCall&)>& kernel,
                      const std::function<void(TorchCall&, const TorchSnippet&)>& writer);

/// The least and the greatest key index minus query index that `causal` and `window` allow.
struct Band {
  std::optional<int64_t> lowest;
  std::optional<int64_t> highest;
};
Band band_of(const TorchCall& call, int64_t queries, int64_t keys);

/// A boolean mask, true where allowed; undefined if the case has none of this name.
at::Tensor allowed_by(TorchCall& call, const char* name);
/// The case's masks, as one boolean tensor that broadcasts to the scores and is true where allowed;
/// undefined if there are none. `causal` and `window` count only if `with_band`.
at::Tensor allowed_keys(TorchCall& call, int64_t queries, int64_t keys, bool with_band,
                        bool with_key_mask);

}  // namespace kernfuzz::libtorch
