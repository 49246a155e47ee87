#include "kernels/cpu/adapter.hpp"
#include "kernels/cpu/scaled_softmax.hpp"

namespace kernfuzz::cpu {

bool add_scaled_softmax(const char* name, decltype(scaled_softmax_forward)* forward,
                        decltype(scaled_softmax_backward)* backward) {
  const std::string declaration =
      declare("softmax", R"("mask", "bias", "scale", "causal_top_left", "causal_bottom_right")",
              R"("backward": true)");
  return add(name, declaration, [=](Call& call) {
    const ScaledSoftmax s{.x = call.in("x"),
                          .out = call.out("out"),
                          .mask = call.in("mask"),
                          .bias = call.in("bias"),
                          .scale = call.number("scale"),
                          .causal = causal_of(call.text("causal"))};
    forward(s, call.allocator());
    if (call.backward()) backward(s, {call.in("grad_out"), call.out("grad_x")}, call.allocator());
  });
}

}  // namespace kernfuzz::cpu
