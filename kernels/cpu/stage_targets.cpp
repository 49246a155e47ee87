// The declarations and adapters of the norms with stages.
#include "kernels/cpu/adapter.hpp"
#include "kernels/cpu/stages.hpp"

namespace kernfuzz::cpu {
namespace {

StagedNorm staged_norm_of(const Call& call, bool centred) {
  return {.norm = row_norm_of(call, centred),
          .gate = call.in("gate"),
          .cos = call.in("cos"),
          .sin = call.in("sin"),
          .dropout_mask = call.out("dropout_mask"),
          .sigmoid_gate = call.text("gate_activation") == "sigmoid",
          .gate_first = call.flag("gate_first"),
          .silu = call.text("activation") == "silu",
          .interleaved = call.text("rotary_style") == "interleaved",
          .dropout_p = call.number("dropout_p"),
          .seed = static_cast<uint64_t>(call.integer("dropout_seed"))};
}

}  // namespace

bool add_staged_norm(const char* name, decltype(staged_norm_forward)* forward,
                     decltype(staged_norm_backward)* backward, bool centred) {
  const std::string declaration =
      declare(centred ? "layer_norm" : "rms_norm",
              R"("weight", "bias", "weight_offset", "residual", "mod_scale", "mod_shift", "gate",
                 "gate_activation", "gate_first", "activation", "cos", "sin", "rotary_style",
                 "partial_rotation", "dropout_p")",
              R"("backward": true, "outputs": ["residual_out", "dropout_mask"],
                 "precision": {"residual_sum": "fp32"})");
  return add(name, declaration, [=](Call& call) {
    const StagedNorm p = staged_norm_of(call, centred);
    const StagedState state = forward(p, call.allocator());
    if (!call.backward()) return;
    backward(p, state, row_norm_gradients_of(call), call.out("grad_gate"), call.allocator());
  });
}

bool add_group_norm_silu(const char* name, decltype(group_norm_silu_forward)* forward,
                         decltype(group_norm_silu_backward)* backward) {
  const std::string declaration = declare("group_norm", R"("weight", "bias")",
                                          R"("backward": true, "requires": ["activation"])");
  return add(name, declaration, [=](Call& call) {
    const GroupNorm p = group_norm_of(call);
    const StagedState state = forward(p, call.allocator());
    if (!call.backward()) return;
    backward(p, state, group_norm_gradients_of(call), call.allocator());
  });
}

}  // namespace kernfuzz::cpu
