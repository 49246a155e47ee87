// An adapter to start from. Put your kernel in place of this one, and run: kernfuzz fuzz THIS_FILE
// The kernel works in place: residual += x, and then x = rms_norm(residual) * weight.
// If yours has buffers of its own, drop "in_place", and pass it call.output("out") and
// call.output("residual_out").
#include <cmath>
#include <kernfuzz/target.hpp>

static void fused_add_rmsnorm(float* x, float* residual, float* rstd, const float* w, int rows,
                              int width, float eps) {
  for (int row = 0; row < rows; ++row, x += width, residual += width) {
    float squares = 0;
    for (int i = 0; i < width; ++i) {
      residual[i] += x[i];
      squares += residual[i] * residual[i];
    }
    rstd[row] = 1 / std::sqrt(squares / static_cast<float>(width) + eps);
    for (int i = 0; i < width; ++i) x[i] = residual[i] * rstd[row] * w[i];
  }
}

// "lanes": 1 says that a plain loop adds up a row.
KERNFUZZ_TARGET("my_fused_add_rms_norm",
                R"({"op": "rms_norm", "dtypes": ["fp32"], "requires": ["weight", "residual"],
                    "outputs": ["residual_out", "rstd"],
                    "in_place": {"out": "x", "residual_out": "residual"},
                    "precision": {"lanes": 1}})",
                call) {
  const auto x = call.input("x");
  fused_add_rmsnorm(x, call.input("residual"), call.output("rstd"), call.input("weight"), x.size(0),
                    x.size(1), call.number("eps"));
}
