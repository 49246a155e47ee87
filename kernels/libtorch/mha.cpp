// torch::nn::MultiheadAttention. With identity projections it computes plain attention exactly.
#include <torch/nn/modules/activation.h>

#include "kernels/libtorch/bridge.hpp"

namespace kernfuzz::libtorch {
namespace {

// In 16 bits the module throws on key padding. It documents nothing about a row with no key, so
// only the damage that such a row does to other rows and to gradients counts.
constexpr const char* kMhaDeclaration = R"(
  "op": "attention", "dtypes": ["fp32"], "backward": true,
  "takes": ["key_mask", "mask", "bias", "causal_top_left", "causal_bottom_right", "window",
            "unequal_lengths", "strides", "inner_strides", "offsets", "inference", "some_gradients"],
  "sizes": {"kv_heads": {"max": 4}, "head_dim": {"max": 32}},
  "options": {"need_weights": ["true", "false"]},
  "conventions": {"empty_row": "undefined", "masked_nan": "may_spread", "mask": ["blocked", "allowed"]},
  "promises": ["repeatable", "validates"])";

// Making a module takes longer than a small call of it.
torch::nn::MultiheadAttention identity_module(int64_t width, int64_t heads, at::Device device) {
  static auto& modules = *new std::map<std::pair<int64_t, int64_t>, torch::nn::MultiheadAttention>;
  if (const auto found = modules.find({width, heads}); found != modules.end()) {
    found->second->zero_grad();
    return found->second;
  }
  const c10::InferenceMode usual_mode(false);
  const torch::NoGradGuard no_grad;
  torch::nn::MultiheadAttention module(width, heads);
  module->in_proj_weight.copy_(torch::eye(width).repeat({3, 1}));
  module->in_proj_bias.zero_();
  module->out_proj->weight.copy_(torch::eye(width));
  module->out_proj->bias.zero_();
  module->to(device);
  return modules.emplace(std::pair(width, heads), module).first->second;
}

// The module throws on a 3-D attn_mask, and adds a boolean one as +1: so 2-D, and additive.
at::Tensor additive_mask(TorchCall& call, int64_t queries, int64_t keys) {
  const at::Tensor allowed = allowed_keys(call, queries, keys, true, false);
  at::Tensor mask = call["bias"];
  if (allowed.defined())
    mask = at::where(allowed, mask.defined() ? mask : call["q"].new_zeros({}), -INFINITY);
  return mask.defined() ? mask.expand({1, 1, queries, keys})[0][0] : mask;
}

// [B,H,L,D] to [L,B,E]
at::Tensor tokens_first(const at::Tensor& tensor) {
  return tensor.permute({2, 0, 1, 3}).flatten(2);
}

void run(TorchCall& call) {
  const at::Tensor q = call["q"];
  const at::Tensor key_mask = allowed_by(call, "key_mask");
  auto module = identity_module(q.size(1) * q.size(3), q.size(1), call.device());
  const at::Tensor out = std::get<0>(module->forward(
      tokens_first(q), tokens_first(call["k"]), tokens_first(call["v"]),
      key_mask.defined() ? key_mask.logical_not() : key_mask, call->text("need_weights") == "true",
      additive_mask(call, q.size(2), call["k"].size(2))));
  call.finish(out.unflatten(2, {q.size(1), q.size(3)}).permute({1, 2, 0, 3}));
  for (const auto& parameter : module->named_parameters()) {
    if (parameter->grad().defined()) call.report("grad_" + parameter.key(), parameter->grad());
  }
}

[[maybe_unused]] const bool mha_added = add_torch_target("torch.mha", {kMhaDeclaration}, run);

}  // namespace
}  // namespace kernfuzz::libtorch
