// scaled_dot_product_attention: as it dispatches by itself, and its unfused math path.
#include <ATen/ops/_scaled_dot_product_attention_math.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <ATen/ops/where.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/libtorch/snippet.hpp"

namespace kernfuzz::libtorch {
namespace {

constexpr const char* kSdpaUpToPromises = R"(
  "op": "attention", "dtypes": ["fp32", "fp16", "bf16"], "backward": true,
  "takes": ["key_mask", "mask", "bias", "batched_mask", "causal_top_left", "causal_bottom_right",
            "window", "scale", "gqa", "packed", "unequal_lengths", "unequal_dims", "zero_size",
            "mixed_dtypes", "strides", "inner_strides", "offsets", "inference", "some_gradients"],
  "conventions": {"masked_nan": "may_spread"}, "promises": )";

// The function takes `is_causal` or one mask, so anything else is folded into that mask.
bool is_only_causal(TorchCall& call) {
  return call->text("causal") == "top_left" && call->integer("window_left") < 0 &&
         !call["bias"].defined() && !call["mask"].defined() && !call["key_mask"].defined();
}

at::Tensor attend(TorchCall& call, bool math, const at::Tensor& q, const at::Tensor& k,
                  const at::Tensor& v) {
  at::Tensor mask = call["bias"];
  const bool is_causal = is_only_causal(call);
  const at::Tensor allowed = allowed_keys(call, q.size(2), k.size(2), !is_causal, true);
  // The math path is given its masks already additive.
  if (allowed.defined() && (math || mask.defined())) {
    mask = at::where(allowed, mask.defined() ? mask : q.new_zeros({}), -INFINITY);
  } else if (allowed.defined()) {
    mask = allowed;
  }
  if (mask.defined() && mask.dim() < 2) mask = mask.unsqueeze(0);
  const auto attn_mask = mask.defined() ? std::optional(mask) : std::nullopt;
  const double scale = call->number("scale");
  const bool gqa = q.size(1) != k.size(1);
  if (!math) return at::scaled_dot_product_attention(q, k, v, attn_mask, 0, is_causal, scale, gqa);
  return std::get<0>(
      at::_scaled_dot_product_attention_math(q, k, v, attn_mask, 0, is_causal, {}, scale, gqa));
}

/// `attend`, as code.
std::string attend_code(TorchCall& call, const TorchSnippet& code, bool math,
                        std::vector<std::string> arguments, int64_t queries, int64_t keys) {
  const bool is_causal = is_only_causal(call);
  MaskCode mask = allowed_keys_code(call, code, queries, keys, !is_causal, true);
  if (math || call["bias"].defined()) mask = additive_code(call, code, mask);
  if (!mask.text.empty() && mask.rank < 2) mask.text = "(" + mask.text + ").unsqueeze(0)";
  const float scale = call->number("scale");
  const bool is_scaled =
      scale != static_cast<float>(1 / std::sqrt(std::max<int64_t>(call["q"].size(-1), 1)));
  const bool gqa = call["q"].size(1) != call["k"].size(1);

  // C++ has no keywords, so it gives every argument.
  const auto add = [&](bool unusual, const std::string& name, const std::string& value) {
    if (unusual || !code.python()) arguments.push_back(code.keyword(name, value));
  };
  add(!mask.text.empty(), "attn_mask", mask.text.empty() ? code.none() : mask.text);
  add(false, "dropout_p", "0");
  add(is_causal, "is_causal", code.boolean(is_causal));
  if (math) add(false, "dropout_mask", code.none());
  add(is_scaled, "scale", is_scaled ? number_code(scale) : code.none());
  add(gqa, "enable_gqa", code.boolean(gqa));
  if (!math) return code.functional("scaled_dot_product_attention", arguments);
  return code.first_of(code.torch("_scaled_dot_product_attention_math", arguments));
}

// The slicing below is this adapter's own, and would hide these mistakes from LibTorch.
std::vector<int32_t> checked_ends(TorchCall& call, const char* boundaries, const char* tensor) {
  const at::Tensor on_host = call[boundaries].cpu();
  const int32_t* first = on_host.const_data_ptr<int32_t>();
  std::vector<int32_t> ends(first, first + on_host.numel());
  if (ends.front() != 0 || !std::ranges::is_sorted(ends) || ends.back() > call[tensor].size(0)) {
    throw Refusal(std::string(boundaries) + " is not valid");
  }
  return ends;
}

/// The boundaries of the queries' segments, and of the keys'.
std::array<std::vector<int32_t>, 2> checked_segments(TorchCall& call) {
  const std::vector<int32_t> ends_q = checked_ends(call, "cu_seqlens_q", "q");
  const std::vector<int32_t> ends_k = checked_ends(call, "cu_seqlens_k", "k");
  if (ends_q.size() != ends_k.size() || call["k"].size(0) != call["v"].size(0) ||
      call["k"].size(2) != call["q"].size(2)) {
    throw Refusal("the shapes of Q, K and V do not agree");
  }
  return {ends_q, ends_k};
}

// The function takes no packed tensors, so each segment is a call on a view of them.
at::Tensor attend_packed(TorchCall& call, bool math) {
  const auto [ends_q, ends_k] = checked_segments(call);
  std::vector<at::Tensor> parts;
  for (size_t i = 0; i + 1 < ends_q.size(); ++i) {
    const auto segment = [&](const char* tensor, const std::vector<int32_t>& ends) {
      return call[tensor].slice(0, ends[i], ends[i + 1]).transpose(0, 1).unsqueeze(0);
    };
    const at::Tensor out =
        attend(call, math, segment("q", ends_q), segment("k", ends_k), segment("v", ends_k));
    parts.push_back(out.squeeze(0).transpose(0, 1));
  }
  const int64_t spare = call["q"].size(0) - ends_q.back();
  parts.push_back(call["q"].new_zeros({spare, call["q"].size(1), call["v"].size(2)}));
  return at::cat(parts);
}

/// `attend_packed`, as code.
std::string attend_packed_code(TorchCall& call, const TorchSnippet& code, bool math) {
  const auto [ends_q, ends_k] = checked_segments(call);
  std::vector<std::string> parts;
  for (size_t i = 0; i + 1 < ends_q.size(); ++i) {
    const auto segment = [&](const char* tensor, const std::vector<int32_t>& ends) {
      return c10::str(tensor, ".narrow(0, ", ends[i], ", ", ends[i + 1] - ends[i],
                      ").transpose(0, 1).unsqueeze(0)");
    };
    const std::string out = attend_code(
        call, code, math, {segment("$q", ends_q), segment("$k", ends_k), segment("$v", ends_k)},
        ends_q[i + 1] - ends_q[i], ends_k[i + 1] - ends_k[i]);
    parts.push_back(code.define(c10::str("segment", i), out) + ".squeeze(0).transpose(0, 1)");
  }
  const int64_t spare = call["q"].size(0) - ends_q.back();
  if (spare > 0 || parts.empty()) {
    parts.push_back(code.invoke("$q.new_zeros",
                                {code.integers({spare, call["q"].size(1), call["v"].size(2)})}));
  }
  return code.torch("cat", {code.list(parts)});
}

bool add_sdpa(const char* name, bool math) {
  const std::string start = kSdpaUpToPromises;
  Declarations declarations{start + R"(["repeatable", "validates"])"};
  // The fused backward passes of a GPU add with atomics, so they are not repeatable. Its efficient
  // back end multiplies FP32 on tensor cores.
  if (!math) declarations.on_gpu = start + R"(["validates"], "precision": {"matmul": "tf32x3"})";
  const auto run = [math](TorchCall& call) {
    call.finish(call->input("cu_seqlens_q") ? attend_packed(call, math)
                                            : attend(call, math, call["q"], call["k"], call["v"]));
  };
  const auto write = [math](TorchCall& call, const TorchSnippet& code) {
    code.define("out", call->input("cu_seqlens_q")
                           ? attend_packed_code(call, code, math)
                           : attend_code(call, code, math, {"$q", "$k", "$v"}, call["q"].size(2),
                                         call["k"].size(2)));
  };
  return add_torch_target(name, declarations, run, write);
}

[[maybe_unused]] const bool sdpa_added =
    add_sdpa("torch.sdpa", false) && add_sdpa("torch.sdpa.math", true);

}  // namespace
}  // namespace kernfuzz::libtorch
