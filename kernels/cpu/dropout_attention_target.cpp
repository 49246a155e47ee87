// The declaration and the adapter of attention with dropout.
#include "kernels/cpu/adapter.hpp"
#include "kernels/cpu/dropout_attention.hpp"

namespace kernfuzz::cpu {
namespace {

DropoutAttention dropout_attention_of(const Call& call) {
  Causal causal = Causal::none;
  if (call.text("causal") == "top_left") causal = Causal::top_left;
  if (call.text("causal") == "bottom_right") causal = Causal::bottom_right;
  return {.attention = {.q = call.in("q"),
                        .k = call.in("k"),
                        .v = call.in("v"),
                        .out = call.out("out"),
                        .key_mask = call.in("key_mask"),
                        .mask = call.in("mask"),
                        .bias = call.in("bias"),
                        .alibi_slopes = call.in("alibi_slopes"),
                        .cu_seqlens_q = call.in("cu_seqlens_q"),
                        .cu_seqlens_k = call.in("cu_seqlens_k"),
                        .seqused_k = call.in("seqused_k"),
                        .scale = call.number("scale"),
                        .causal = causal,
                        .window_left = call.integer("window_left"),
                        .window_right = call.integer("window_right")},
          .dropout_mask = call.out("dropout_mask"),
          .dropout_p = call.number("dropout_p"),
          .seed = static_cast<uint64_t>(call.integer("dropout_seed"))};
}

}  // namespace

bool add_dropout_attention(const char* name, decltype(dropout_attention_forward)* forward,
                           decltype(dropout_attention_backward)* backward) {
  const std::string declaration =
      declare("attention",
              R"("key_mask", "mask", "bias", "batched_mask", "causal_top_left",
                 "causal_bottom_right", "window", "seqused_k", "scale", "alibi_slopes", "packed",
                 "gqa", "unequal_lengths", "unequal_dims")",
              R"("backward": true, "requires": ["dropout_p"], "outputs": ["dropout_mask"])");
  return add(name, declaration, [=](Call& call) {
    const DropoutAttention p = dropout_attention_of(call);
    forward(p, call.allocator());
    if (!call.backward()) return;
    backward(p, {call.in("grad_out"), call.out("grad_q"), call.out("grad_k"), call.out("grad_v")},
             call.allocator());
  });
}

}  // namespace kernfuzz::cpu
