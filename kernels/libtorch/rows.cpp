// Softmax and the norms.
#include <ATen/ops/group_norm.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/rms_norm.h>

#include "kernels/libtorch/snippet.hpp"

namespace kernfuzz::libtorch {
namespace {

std::string declare(const std::string& op, const std::string& takes, const std::string& more = "") {
  return R"("op": ")" + op +
         R"(", "dtypes": ["fp32", "fp16", "bf16"], "backward": true, "takes": [)" + takes +
         R"(, "zero_size", "strides", "inner_strides", "offsets", "inference", "some_gradients"],
 "promises": ["repeatable", "validates"])" +
         more;
}

// The softmax of a row of -inf is NaN by IEEE's rules, so an empty row is undefined. On a GPU the
// backward pass starts from the tensor grad_out * out.
Declarations declare_softmax() {
  const std::string members =
      declare("softmax", R"("mask", "log", "axis")",
              R"(, "conventions": {"empty_row": "undefined", "mask": "blocked"})");
  return {members, members + R"(, "precision": {"products": "input"})"};
}

// Only the CPU's kernels take FP32 parameters beside 16-bit input.
Declarations declare_norm(const std::string& op, const std::string& takes,
                          const std::string& more = "") {
  return {declare(op, takes + R"(, "mixed_dtypes")", more), declare(op, takes, more)};
}

std::optional<at::Tensor> if_defined(const at::Tensor& tensor) {
  return tensor.defined() ? std::optional(tensor) : std::nullopt;
}

void softmax(TorchCall& call) {
  at::Tensor x = call["x"];
  if (call["mask"].defined()) x = x.masked_fill(call["mask"], -INFINITY);
  const int64_t axis = call->integer("axis");
  call.finish(call->flag("log") ? x.log_softmax(axis) : x.softmax(axis));
}

void write_softmax(TorchCall& call, const TorchSnippet& code) {
  const std::string x =
      call["mask"].defined() ? "$x.masked_fill($mask, " + code.minus_infinity() + ")" : "$x";
  code.define("out",
              code.functional(call->flag("log") ? "log_softmax" : "softmax",
                              {x, code.keyword("dim", std::to_string(call->integer("axis")))}));
}

/// A norm takes `x`, how to divide it, its optional tensors, and `eps`.
void write_norm(TorchCall& call, const TorchSnippet& code, const char* function,
                const std::string& division, std::initializer_list<const char*> optional) {
  std::vector<std::string> arguments{"$x", division};
  for (const char* name : optional)
    arguments.push_back(call[name].defined() ? c10::str("$", name) : code.none());
  arguments.push_back(code.keyword("eps", number_code(call->number("eps"))));
  code.define("out", code.functional(function, arguments));
}

void layer_norm(TorchCall& call) {
  call.finish(at::layer_norm(call["x"], {call["x"].size(1)}, if_defined(call["weight"]),
                             if_defined(call["bias"]), call->number("eps")));
}

void write_layer_norm(TorchCall& call, const TorchSnippet& code) {
  write_norm(call, code, "layer_norm", code.integers({call["x"].size(1)}), {"weight", "bias"});
}

void rms_norm(TorchCall& call) {
  call.finish(at::rms_norm(call["x"], {call["x"].size(1)}, if_defined(call["weight"]),
                           call->number("eps")));
}

void write_rms_norm(TorchCall& call, const TorchSnippet& code) {
  write_norm(call, code, "rms_norm", code.integers({call["x"].size(1)}), {"weight"});
}

void group_norm(TorchCall& call) {
  call.finish(at::group_norm(call["x"], call->integer("groups"), if_defined(call["weight"]),
                             if_defined(call["bias"]), call->number("eps")));
}

void write_group_norm(TorchCall& call, const TorchSnippet& code) {
  write_norm(call, code, "group_norm", std::to_string(call->integer("groups")), {"weight", "bias"});
}

// On channels-last input, GroupNorm's lanes hold different channels, and each is added in one
// chain.
[[maybe_unused]] const bool rows_added =
    add_torch_target("torch.softmax", declare_softmax(), softmax, write_softmax) &&
    add_torch_target("torch.layer_norm", declare_norm("layer_norm", R"("weight", "bias")"),
                     layer_norm, write_layer_norm) &&
    add_torch_target("torch.rms_norm", declare_norm("rms_norm", R"("weight")"), rms_norm,
                     write_rms_norm) &&
    add_torch_target(
        "torch.group_norm",
        declare_norm("group_norm", R"("weight", "bias")", R"(, "precision": {"lanes": 1})"),
        group_norm, write_group_norm);

}  // namespace
}  // namespace kernfuzz::libtorch
