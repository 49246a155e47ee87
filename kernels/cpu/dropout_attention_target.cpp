// The declaration and the adapter of attention with dropout.
#include "kernels/cpu/adapter.hpp"
#include "kernels/cpu/dropout_attention.hpp"

namespace kernfuzz::cpu {
namespace {

DropoutAttention dropout_attention_of(const Call& call) {
  return {.attention = attention_of(call),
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
