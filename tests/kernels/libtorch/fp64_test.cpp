// The oracles against LibTorch's FP64 autograd, on the cases where that is sound.
#include <ATen/ops/_scaled_dot_product_attention_math.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/group_norm.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/rms_norm.h>

#include "oracles/attention/shape.hpp"
#include "tests/support/fixtures.hpp"

namespace kernfuzz {
namespace {

using TorchTensors = std::map<std::string, at::Tensor>;

at::Tensor torch_attention(const Case& c, TorchTensors& t) {
  const AttentionShape s = attention_shape(c);
  at::Tensor allowed = at::ones({s.sequences, s.heads, s.queries, s.keys}, at::kBool);
  const int64_t diagonal = c.params.causal == Causal::bottom_right ? s.keys - s.queries : 0;
  if (c.params.causal != Causal::none) allowed = allowed.tril(diagonal);
  if (c.params.window.left >= 0) allowed = allowed.triu(diagonal - c.params.window.left);
  if (c.params.window.right >= 0) allowed = allowed.tril(diagonal + c.params.window.right);
  if (c.has("mask")) allowed = allowed.logical_and(t["mask"]);
  if (c.has("key_mask")) allowed = allowed.logical_and(t["key_mask"].unsqueeze(1).unsqueeze(1));
  at::Tensor bias = t["q"].new_zeros(allowed.sizes()).masked_fill(allowed.logical_not(), -INFINITY);
  if (c.has("bias")) bias = bias.add(t["bias"]);
  return std::get<0>(at::_scaled_dot_product_attention_math(t["q"], t["k"], t["v"], bias, 0, false,
                                                            {}, scale_of(c), true));
}

at::Tensor torch_forward(const Case& c, TorchTensors& t) {
  const Params& p = c.params;
  const auto optional = [&](const char* name) {
    return c.has(name) ? std::optional(t[name]) : std::nullopt;
  };
  if (c.op->name == "attention") return torch_attention(c, t);
  if (c.op->name == "merge_states")
    return t["parts"].mul(t["part_lse"].softmax(0).unsqueeze(-1)).sum(0);
  at::Tensor x = t["x"].mul(p.scale.value_or(1));
  if (c.op->name == "softmax" && c.has("bias")) x = x.add(t["bias"]);
  if (c.has("mask")) x = x.masked_fill(t["mask"].logical_not(), -INFINITY);
  if (p.causal != Causal::none) {
    const int64_t diagonal = p.causal == Causal::bottom_right ? x.size(-1) - x.size(-2) : 0;
    x = x.masked_fill(at::ones(x.sizes(), at::kBool).triu(diagonal + 1), -INFINITY);
  }
  if (c.op->name == "softmax") return p.log ? x.log_softmax(p.axis) : x.softmax(p.axis);
  if (c.op->name == "rms_norm") return at::rms_norm(x, {x.size(1)}, optional("weight"), p.eps);
  if (c.op->name == "layer_norm")
    return at::layer_norm(x, {x.size(1)}, optional("weight"), optional("bias"), p.eps);
  return at::group_norm(x, p.groups, optional("weight"), optional("bias"), p.eps);
}

Declaration what_torch_has(const Op* op) {
  Declaration d = full_declaration(op);
  for (const char* name : {"packed",        "softcap",
                           "alibi_slopes",  "sinks",
                           "seqused_k",     "paged",
                           "paged_prefill", "kv_dtypes",
                           "q_dtypes",      "shared_kv",
                           "zero_size",     "residual",
                           "mod_scale",     "mod_shift",
                           "weight_offset", "grad_lse",
                           "gate",          "cos",
                           "activation",    "dropout_p",
                           "quantize",      op->name == "rms_norm" ? "bias" : ""}) {
    std::erase(d.takes, name);
  }
  for (const char* name : {"chunk", "block_mask", "diagonal", "rope_theta"})
    std::erase(d.takes, name);
  // FP64 loses a score beside a bias of -1e38, and softmax has no answer for an empty row.
  d.excludes = {{op->name == "attention" ? "biased_row" : "empty_row"}};
  return d;
}

using LibTorchFp64 = EveryOp;

TEST_P(LibTorchFp64, AgreesWithTheOracle) {
  domain = Domain(what_torch_has(GetParam()));
  for (const Case& generated : sample(300, 25)) {
    Case c = domain.as_called(generated);
    TorchTensors t;
    for (auto& [name, tensor] : c.tensors) {
      t[name] = at::from_blob(tensor.values.data(), tensor.shape).to(at::kDouble);
      if (contains(c.call.gradients.value_or(Names{}), name)) t[name].requires_grad_();
    }
    const at::Tensor out = torch_forward(c, t);
    if (c.has("grad_out")) out.backward(t["grad_out"]);
    const Expected expected = run_oracle(c, {});
    for (const OutputSpec& spec : output_specs(c, {c.op})) {
      const at::Tensor result =
          (spec.name == "out" ? out : t[spec.name.substr(5)].grad()).contiguous();
      const Reference& reference = expected.outputs.at(spec.name);
      for (size_t i = 0; i < reference.value.size(); ++i) {
        const double value = result.const_data_ptr<double>()[i];
        if (value == reference.value[i]) continue;
        ASSERT_NEAR(reference.value[i], value, 1e-5 * reference.bound[i])
            << spec.name << i << case_text(c);
      }
    }
  }
}

RUN_FOR_EVERY_OP(LibTorchFp64);

}  // namespace
}  // namespace kernfuzz
