// What the adapters from a kernfuzz call to a kernel's arguments share.
#pragma once

#include <algorithm>
#include <kernfuzz/target.hpp>
#include <string>

#include "kernels/cpu/arguments.hpp"
#include "kernels/cpu/kernels.hpp"

namespace kernfuzz::cpu {

/// Adds what all the kernels have in common. `takes` lists features, and `rest` whole members.
inline std::string declare(const std::string& op, const std::string& takes,
                           const std::string& rest) {
  return R"({"op": ")" + op + R"(", "dtypes": ["fp32", "fp16", "bf16"],
    "promises": ["repeatable", "batch_invariant", "validates"],
    "takes": ["zero_size", "mixed_dtypes", "strides", "inner_strides", "huge_strides", "offsets",
              "inference", "some_gradients")" +
         (takes.empty() ? "" : ", " + takes) + "], " + rest + "}";
}

inline DType dtype_of(const TensorView& view) {
  const std::string_view name = view.dtype();
  if (name == "fp32") return DType::fp32;
  if (name == "fp16") return DType::fp16;
  if (name == "bf16") return DType::bf16;
  return name == "int32" ? DType::int32 : DType::boolean;
}

inline Tensor tensor_of(const TensorView& view) {
  if (!view) return {};
  require(view.rank() >= 1 && view.rank() <= kMaxRank, "a tensor must have 1 to 8 dimensions");
  Tensor tensor{static_cast<std::byte*>(view.data<void>()), dtype_of(view), view.rank()};
  std::copy_n(view.dl().shape, view.rank(), tensor.shape.begin());
  std::copy_n(view.dl().strides, view.rank(), tensor.strides.begin());
  return tensor;
}

inline Causal causal_of(std::string_view name) {
  if (name == "top_left") return Causal::top_left;
  return name == "bottom_right" ? Causal::bottom_right : Causal::none;
}

struct Call : KernelCall {
  Tensor in(const char* name) const { return tensor_of(input(name)); }
  Tensor out(const char* name) const { return tensor_of(output(name)); }
  Scratch allocator() {
    const auto allocate = [](void* owner, size_t bytes) -> void* {
      return static_cast<Call*>(owner)->scratch<std::byte>(static_cast<int64_t>(bytes));
    };
    return {allocate, this};
  }
};

inline Attention attention_of(const Call& call) {
  return {.q = call.in("q"),
          .k = call.in("k"),
          .v = call.in("v"),
          .out = call.out("out"),
          .lse = call.out("lse"),
          .key_mask = call.in("key_mask"),
          .mask = call.in("mask"),
          .bias = call.in("bias"),
          .alibi_slopes = call.in("alibi_slopes"),
          .sinks = call.in("sinks"),
          .cu_seqlens_q = call.in("cu_seqlens_q"),
          .cu_seqlens_k = call.in("cu_seqlens_k"),
          .seqused_k = call.in("seqused_k"),
          .page_table = call.in("page_table"),
          .scale = call.number("scale"),
          .softcap = call.number("softcap"),
          .causal = causal_of(call.text("causal")),
          .window_left = call.integer("window_left"),
          .window_right = call.integer("window_right")};
}

inline RowNorm row_norm_of(const Call& call, bool centred) {
  return {.x = call.in("x"),
          .out = call.out("out"),
          .residual = call.in("residual"),
          .weight = call.in("weight"),
          .bias = call.in("bias"),
          .mod_scale = call.in("mod_scale"),
          .mod_shift = call.in("mod_shift"),
          .residual_out = call.out("residual_out"),
          .mean = call.out("mean"),
          .rstd = call.out("rstd"),
          .centred = centred,
          .eps = call.number("eps"),
          .weight_offset = call.number("weight_offset")};
}

inline RowNormGradients row_norm_gradients_of(const Call& call) {
  return {.out = call.in("grad_out"),
          .x = call.out("grad_x"),
          .residual = call.out("grad_residual"),
          .weight = call.out("grad_weight"),
          .bias = call.out("grad_bias"),
          .mod_scale = call.out("grad_mod_scale"),
          .mod_shift = call.out("grad_mod_shift"),
          .residual_out = call.in("grad_residual_out")};
}

inline GroupNorm group_norm_of(const Call& call) {
  return {.x = call.in("x"),
          .out = call.out("out"),
          .weight = call.in("weight"),
          .bias = call.in("bias"),
          .mean = call.out("mean"),
          .rstd = call.out("rstd"),
          .groups = call.integer("groups"),
          .eps = call.number("eps")};
}

inline GroupNormGradients group_norm_gradients_of(const Call& call) {
  return {.out = call.in("grad_out"),
          .x = call.out("grad_x"),
          .weight = call.out("grad_weight"),
          .bias = call.out("grad_bias")};
}

template <typename Run>
bool add(const char* name, const std::string& declaration, Run run) {
  return add_target(name, declaration, [run](const KernelCall& raw) {
    try {
      Call call{raw};
      run(call);
    } catch (const BadArgument& error) {
      throw Refusal(error.what());
    }
  });
}

}  // namespace kernfuzz::cpu
