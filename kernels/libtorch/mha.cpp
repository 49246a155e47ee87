// torch::nn::MultiheadAttention. With identity projections it computes plain attention exactly.
#include <array>

#include "kernels/libtorch/identity_attention.hpp"
#include "kernels/libtorch/snippet.hpp"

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
  torch::nn::MultiheadAttention module = identity_attention(width, heads);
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

std::string identity_attention_code(const TorchSnippet& code) {
  static constexpr std::array<std::string_view, 2> kFiles{
#include "identity_attention.inc"
  };
  constexpr std::string_view kStart = "== identity_attention\n";
  const std::string_view file = kFiles[code.python() ? 0 : 1];
  return std::string(file.substr(file.find(kStart) + kStart.size()));
}

/// `run`, as code.
void write_mha(TorchCall& call, const TorchSnippet& code) {
  const at::Tensor q = call["q"];
  const int64_t keys = call["k"].size(2);
  code.add("definition", identity_attention_code(code));
  code.define("mha", code.invoke("identity_attention",
                                 {code.keyword("width", std::to_string(q.size(1) * q.size(3))),
                                  code.keyword("heads", std::to_string(q.size(1)))}));
  std::vector<std::string> arguments;
  for (const char* tensor : {"$q", "$k", "$v"})
    arguments.push_back(c10::str(tensor, ".permute(", code.integers({2, 0, 1, 3}), ").flatten(2)"));
  std::string mask =
      additive_code(call, code, allowed_keys_code(call, code, q.size(2), keys, true, false)).text;
  std::string padding = code.none();
  if (call["key_mask"].defined()) {
    padding = call->text("mask_encoding") == "blocked" ? "$key_mask" : "~$key_mask";
    // Python's module wants both masks of one type.
    if (code.python() && !mask.empty())
      padding = code.torch("where", {padding, code.minus_infinity(), "0.0"});
  }
  arguments.push_back(code.keyword("key_padding_mask", padding));
  arguments.push_back(
      code.keyword("need_weights", code.boolean(call->text("need_weights") == "true")));
  if (call["mask"].defined() || call["bias"].defined())
    mask += ".expand(" + code.integers({1, 1, q.size(2), keys}) + ")[0][0]";
  if (!mask.empty()) arguments.push_back(code.keyword("attn_mask", code.define("attn_mask", mask)));
  code.define("tokens", code.first_of(code.invoke(code.pick("$mha", "$mha->forward"), arguments)));
  code.define("out", c10::str("$tokens.unflatten(2, ", code.integers({q.size(1), q.size(3)}),
                              ").permute(", code.integers({1, 2, 0, 3}), ")"));

  for (const std::string name : {"in_proj_weight", "in_proj_bias"})
    code.add("extra:grad_" + name,
             code.pick("$mha." + name + ".grad", "$mha->" + name + ".grad()"));
  for (const std::string name : {"weight", "bias"}) {
    code.add("extra:grad_out_proj." + name,
             code.pick("$mha.out_proj." + name + ".grad", "$mha->out_proj->" + name + ".grad()"));
  }
  if (!code.python()) return;
  // Python's module checks shapes with `assert`.
  code.add("refusal", "(RuntimeError, ValueError, IndexError, AssertionError)");
  code.add("note",
           "The case was run on the C++ module. Python's nn.MultiheadAttention is other code, and "
           "may not share its fault; `--as gtest` calls the C++ one.");
}

[[maybe_unused]] const bool mha_added =
    add_torch_target("torch.mha", {kMhaDeclaration}, run, write_mha);

}  // namespace
}  // namespace kernfuzz::libtorch
