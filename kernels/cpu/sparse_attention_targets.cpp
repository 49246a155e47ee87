// The declaration of the sparse attention kernel, and its adapter.
#include "kernels/cpu/adapter.hpp"
#include "kernels/cpu/sparse_attention.hpp"

namespace kernfuzz::cpu {
namespace {

SparseAttention sparse_attention_of(const Call& call) {
  return {.base = attention_of(call),
          .block_mask = call.in("block_mask"),
          .block_rows = call.integer("block_rows"),
          .block_columns = call.integer("block_columns"),
          .chunk = call.integer("chunk"),
          .bottom_right = call.text("diagonal") == "bottom_right"};
}

}  // namespace

bool add_sparse_attention(const char* name, decltype(sparse_attention_forward)* forward,
                          decltype(sparse_attention_backward)* backward) {
  const std::string declaration =
      declare("attention",
              R"("chunk", "block_mask", "batched_mask", "diagonal", "causal_top_left",
                 "causal_bottom_right", "window", "alibi_slopes", "scale", "seqused_k", "packed",
                 "gqa", "unequal_lengths", "unequal_dims")",
              R"("backward": true, "lse": true)");
  return add(name, declaration, [=](Call& call) {
    const SparseAttention p = sparse_attention_of(call);
    forward(p, call.allocator());
    if (!call.backward()) return;
    backward(p,
             {.out = call.in("grad_out"),
              .q = call.out("grad_q"),
              .k = call.out("grad_k"),
              .v = call.out("grad_v")},
             call.allocator());
  });
}

}  // namespace kernfuzz::cpu
