// The declarations of the kernels, and the adapters from a kernfuzz call to their arguments.
#include "kernels/cpu/targets.hpp"

#include "kernels/cpu/adapter.hpp"

namespace kernfuzz::cpu {
namespace {

std::string attention_declaration() {
  return declare("attention",
                 R"("key_mask", "mask", "bias", "batched_mask", "causal_top_left",
                    "causal_bottom_right", "window", "seqused_k", "scale", "softcap",
                    "alibi_slopes", "sinks", "packed", "paged", "gqa", "unequal_lengths",
                    "unequal_dims")",
                 R"("backward": ["q", "k", "v", "bias", "sinks"], "lse": true,
                    "excludes": [["paged", "backward"]])");
}

std::string softmax_declaration() {
  return declare("softmax", R"("mask", "log", "axis")", R"("backward": true)");
}

std::string row_norm_declaration(bool centred, const std::string& rest) {
  return declare(centred ? "layer_norm" : "rms_norm",
                 R"("weight", "bias", "weight_offset", "residual", "mod_scale", "mod_shift")",
                 R"("backward": true, )" + rest);
}

std::string group_norm_declaration(const std::string& rest) {
  return declare("group_norm", R"("weight", "bias")", R"("backward": true, )" + rest);
}

const char* statistics(bool wanted, bool centred) {
  if (!wanted) return R"("outputs": [])";
  return centred ? R"("outputs": ["mean", "rstd"])" : R"("outputs": ["rstd"])";
}

/// `rest` has the members of its declaration that say what it writes, and where.
bool add_row_norm(const char* name, bool centred, const char* rest,
                  decltype(row_norm_forward)* forward, decltype(row_norm_backward)* backward) {
  return add(name, row_norm_declaration(centred, rest), [=](Call& call) {
    const RowNorm p = row_norm_of(call, centred);
    const NormStats stats = forward(p, call.allocator());
    if (!call.backward()) return;
    backward(p, stats, row_norm_gradients_of(call), call.allocator());
  });
}

}  // namespace

bool add_attention(const char* name, decltype(attention_forward)* forward,
                   decltype(attention_backward)* backward) {
  return add(name, attention_declaration(), [=](Call& call) {
    const Attention a = attention_of(call);
    const SoftmaxStats stats = forward(a, call.allocator());
    if (!call.backward()) return;
    const AttentionGradients grad{.out = call.in("grad_out"),
                                  .q = call.out("grad_q"),
                                  .k = call.out("grad_k"),
                                  .v = call.out("grad_v"),
                                  .bias = call.out("grad_bias"),
                                  .sinks = call.out("grad_sinks")};
    backward(a, stats, grad, call.allocator());
  });
}

bool add_softmax(const char* name, decltype(softmax_forward)* forward,
                 decltype(softmax_backward)* backward) {
  return add(name, softmax_declaration(), [=](Call& call) {
    const Softmax s{.x = call.in("x"),
                    .out = call.out("out"),
                    .mask = call.in("mask"),
                    .axis = call.integer("axis"),
                    .log = call.flag("log")};
    forward(s, call.allocator());
    if (!call.backward()) return;
    backward(s, {.out = call.in("grad_out"), .x = call.out("grad_x")}, call.allocator());
  });
}

bool add_merge_states(const char* name, decltype(merge_states_forward)* forward,
                      decltype(merge_states_backward)* backward) {
  return add(name, declare("merge_states", "", R"("backward": true)"), [=](Call& call) {
    const MergeStates m{call.in("parts"), call.in("part_lse"), call.out("out"), call.out("lse")};
    forward(m, call.allocator());
    if (!call.backward()) return;
    backward(m,
             {call.in("grad_out"), call.in("grad_lse"), call.out("grad_parts"),
              call.out("grad_part_lse")},
             call.allocator());
  });
}

bool add_layer_norm(const char* name, decltype(row_norm_forward)* forward,
                    decltype(row_norm_backward)* backward, bool with_statistics) {
  return add_row_norm(name, true, statistics(with_statistics, true), forward, backward);
}

bool add_rms_norm(const char* name, decltype(row_norm_forward)* forward,
                  decltype(row_norm_backward)* backward, bool with_statistics) {
  return add_row_norm(name, false, statistics(with_statistics, false), forward, backward);
}

bool add_fused_add_layer_norm(const char* name, decltype(row_norm_forward)* forward,
                              decltype(row_norm_backward)* backward) {
  constexpr const char* kRest =
      R"("requires": ["residual"], "outputs": ["residual_out", "mean", "rstd"])";
  return add_row_norm(name, true, kRest, forward, backward);
}

bool add_fused_add_rms_norm(const char* name, decltype(row_norm_forward)* forward,
                            decltype(row_norm_backward)* backward) {
  constexpr const char* kRest = R"("requires": ["residual"], "outputs": ["residual_out", "rstd"],
      "in_place": {"out": "x", "residual_out": "residual", "grad_x": "grad_out"})";
  return add_row_norm(name, false, kRest, forward, backward);
}

bool add_group_norm(const char* name, decltype(group_norm_forward)* forward,
                    decltype(group_norm_backward)* backward, bool with_statistics) {
  return add(name, group_norm_declaration(statistics(with_statistics, true)), [=](Call& call) {
    const GroupNorm p = group_norm_of(call);
    const NormStats stats = forward(p, call.allocator());
    if (!call.backward()) return;
    backward(p, stats, group_norm_gradients_of(call), call.allocator());
  });
}

}  // namespace kernfuzz::cpu
